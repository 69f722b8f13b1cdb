// The images with the most relations. What both a person and a model have marked counts once.
// $dataset: name = null - Only this dataset.
// $split: name = null - Only this split.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[member:IN_DATASET]->(d)
WHERE ($dataset IS NULL OR d.name = $dataset) AND ($split IS NULL OR member.split = $split)
RETURN member.name AS name, d.name AS dataset, member.objects AS objects, member.relations AS relations
ORDER BY relations DESC, objects DESC, name, dataset
LIMIT $limit
