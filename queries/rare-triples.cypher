// The rarest triples, each with an image that shows it: the long tail, and many labelling slips.
// $most: integer = 2 - Only triples that occur at most this often.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[:CONTAINS]->(s)-[r:RELATES]->(o)
WHERE ($dataset IS NULL OR s.dataset = $dataset
    OR (s.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE s.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH s.label AS subject, r.predicate AS predicate, o.label AS object,
  count(DISTINCT s.thing + o.thing) AS relations, min(image.name) AS example
WHERE relations <= $most
RETURN subject, predicate, object, relations, example
ORDER BY relations, subject, predicate, object
LIMIT $limit
