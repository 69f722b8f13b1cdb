// Objects of one class whose centre lies in a part of the picture, largest first.
// Positions and areas are shares of the picture, from its top left corner.
// $label: name - The class.
// $left: number = 0 - The region's left edge.
// $top: number = 0 - Its top edge.
// $right: number = 1 - Its right edge.
// $bottom: number = 1 - Its bottom edge.
// $min_area: number = 0 - The least area of the box.
// $max_area: number = 1 - The greatest area of the box.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (o:Object) WHERE o.label = $label
WITH o MATCH (o)<-[:CONTAINS]-(image:Sgp)
WHERE ($dataset IS NULL OR o.dataset = $dataset
    OR (o.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE o.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH image, o, (o.x1 + o.x2) / 2 / image.width AS x, (o.y1 + o.y2) / 2 / image.height AS y,
  (o.x2 - o.x1) * (o.y2 - o.y1) / image.width / image.height AS area
WHERE x >= $left AND x <= $right AND y >= $top AND y <= $bottom AND area >= $min_area AND area <= $max_area
WITH image, o, area ORDER BY o.score DESC, o.id
WITH image, o.thing AS thing, collect([o.x1, o.y1, o.x2, o.y2]) AS boxes, collect(area) AS areas
RETURN coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  thing, boxes[0] AS box, areas[0] AS area
ORDER BY area DESC, name, thing
LIMIT $limit
