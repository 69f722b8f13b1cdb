// Confident detections that no human object describes, on annotated images: missing labels or false alarms.
// $label: name = null - Only this class.
// $dataset: name = null - Only this dataset's images and human labels.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[member:IN_DATASET]->(dataset)
WHERE image.predicted_by IS NOT NULL AND member.annotated AND ($dataset IS NULL OR dataset.name = $dataset)
WITH DISTINCT image
WITH image, [(image)-[:CONTAINS]->(h)
  WHERE h.source = 'human' AND ($dataset IS NULL OR h.dataset = $dataset) | h.thing] AS labelled
MATCH (image)-[:CONTAINS]->(o)
WHERE o.source <> 'human' AND ($label IS NULL OR o.label = $label) AND NOT o.thing IN labelled
RETURN coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  o.label AS label, o.score AS score, [o.x1, o.y1, o.x2, o.y2] AS box, o.id AS object
ORDER BY score DESC, name, object
LIMIT $limit
