// The classes that appear in the same images as one class.
// share is the part of that class's images that have the other too.
// $label: name - The class.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (o:Object) WHERE o.label = $label
WITH o MATCH (o)<-[:CONTAINS]-(image:Sgp)
WHERE ($dataset IS NULL OR o.dataset = $dataset
    OR (o.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE o.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH collect(DISTINCT image) AS images
UNWIND images AS image
WITH image, size(images) AS total
MATCH (image)-[:CONTAINS]->(other)
WHERE other.label <> $label
  AND ($dataset IS NULL OR coalesce(other.dataset, $dataset) = $dataset)
  AND ($source IS NULL OR $source = CASE other.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH other.label AS label, total, count(DISTINCT image.id) AS together
RETURN label, together AS images, toFloat(together) / total AS share
ORDER BY images DESC, label
LIMIT $limit
