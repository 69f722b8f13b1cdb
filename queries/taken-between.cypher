// Images taken between two times by the camera's clock, earliest first. Both ends are included.
// A time is ISO 8601 and may stop anywhere: 2024-05 is all of May, and 2024-05-17T14 is one hour.
// $from: text = "" - The earliest time.
// $to: text = "" - The latest time.
// $dataset: name = null - Only this dataset.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)
WHERE image.taken >= replace($from, ' ', 'T') AND left(image.taken, size($to)) <= replace($to, ' ', 'T')
WITH image WHERE $dataset IS NULL OR $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]
RETURN image.id AS image, coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  image.taken AS taken, image.latitude AS latitude,
  image.longitude AS longitude
ORDER BY taken, name
LIMIT $limit
