// The commonest classes, with their numbers of things and images.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[:CONTAINS]->(o)
WHERE ($dataset IS NULL OR o.dataset = $dataset
    OR (o.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE o.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
RETURN o.label AS label, count(DISTINCT o.thing) AS things, count(DISTINCT image.id) AS images
ORDER BY things DESC, label
LIMIT $limit
