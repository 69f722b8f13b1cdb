// The distribution of predicates, over all relations or those between given classes.
// $subject: name = null - Only relations from this class.
// $object: name = null - Only relations to this class.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[:CONTAINS]->(s)-[r:RELATES]->(o)
WHERE ($subject IS NULL OR s.label = $subject) AND ($object IS NULL OR o.label = $object)
  AND ($dataset IS NULL OR s.dataset = $dataset
    OR (s.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE s.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH r.predicate AS predicate, count(DISTINCT s.thing + o.thing) AS relations
WITH sum(relations) AS total, collect([predicate, relations]) AS rows
UNWIND rows AS row
RETURN row[0] AS predicate, row[1] AS relations, toFloat(row[1]) / total AS share
ORDER BY relations DESC, predicate
LIMIT $limit
