// What the objects of one class are related to, in either direction.
// $label: name - The class.
// $image: image = null - Only this image: its id, name or file.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (o:Object) WHERE o.label = $label
WITH o MATCH (o)<-[:CONTAINS]-(image:Sgp)
WHERE ($image IS NULL OR image.id = $image)
  AND ($dataset IS NULL OR o.dataset = $dataset
    OR (o.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE o.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
MATCH (o)-[r:RELATES]-()
WITH r, startNode(r) AS s, endNode(r) AS t
RETURN s.label AS subject, r.predicate AS predicate, t.label AS object,
  count(DISTINCT s.thing + t.thing) AS relations
ORDER BY relations DESC, subject, predicate, object
LIMIT $limit
