// The attributes of each class, commonest first.
// $label: name = null - Only this class.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[:CONTAINS]->(o)-[:HAS_ATTRIBUTE]->(attribute)
WHERE ($label IS NULL OR o.label = $label)
  AND ($dataset IS NULL OR o.dataset = $dataset
    OR (o.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE o.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
RETURN o.label AS label, attribute.name AS attribute, count(DISTINCT o.thing) AS things
ORDER BY things DESC, label, attribute
LIMIT $limit
