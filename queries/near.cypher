// The nearest pairs of two classes by their boxes alone, whether or not a relation joins them.
// distance is the zoom factor of the two boxes: under 1 they overlap, and at 1 they touch.
// $subject: name - One class.
// $object: name - The other.
// $max_distance: number = 2 - The greatest distance.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (s:Object) WHERE s.label = $subject
WITH s MATCH (s)<-[:CONTAINS]-(image:Sgp)
WHERE ($dataset IS NULL OR s.dataset = $dataset
    OR (s.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE s.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
MATCH (image)-[:CONTAINS]->(o)
WHERE o.label = $object AND o.thing <> s.thing AND ($subject <> $object OR s.thing < o.thing)
  AND ($dataset IS NULL OR coalesce(o.dataset, $dataset) = $dataset)
  AND ($source IS NULL OR (o.source = 'human') = (s.source = 'human'))
WITH image, s, o, abs(s.x1 + s.x2 - o.x1 - o.x2) / (s.x2 - s.x1 + o.x2 - o.x1) AS across,
  abs(s.y1 + s.y2 - o.y1 - o.y2) / (s.y2 - s.y1 + o.y2 - o.y1) AS down
WITH coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  s.thing AS subject_thing, o.thing AS object_thing,
  min(CASE WHEN across > down THEN across ELSE down END) AS distance
WHERE distance <= $max_distance
RETURN name, distance, subject_thing, object_thing
ORDER BY distance, name, subject_thing, object_thing
LIMIT $limit
