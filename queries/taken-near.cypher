// Images taken near a position, nearest first. Only those that were stored with their position count.
// $latitude: number - Degrees north.
// $longitude: number - Degrees east.
// $metres: number = 1000 - The greatest distance over the ground.
// $dataset: name = null - Only this dataset.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)
WHERE image.latitude IS NOT NULL AND abs(image.latitude - $latitude) * 111000 <= $metres
WITH image WHERE $dataset IS NULL OR $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]
WITH image, sin(radians(image.latitude - $latitude) / 2) AS north, sin(radians(image.longitude - $longitude) / 2) AS east
WITH image, north * north + cos(radians(image.latitude)) * cos(radians($latitude)) * east * east AS haversine
WITH image, 2 * 6371009 * atan2(sqrt(haversine), sqrt(abs(1 - haversine))) AS metres
WHERE metres <= $metres
RETURN image.id AS image, coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  metres, image.latitude AS latitude, image.longitude AS longitude,
  image.altitude AS altitude, image.taken AS taken
ORDER BY metres, name
LIMIT $limit
