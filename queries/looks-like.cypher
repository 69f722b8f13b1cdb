// The pictures whose vectors are nearest to one picture's. It reads them all, so `sgp similar` is quicker.
// $image: image - Its id, name or file.
// $limit: integer = 20 - Most rows.
MATCH (given:Sgp {key: 'Image\t' + $image})-[:HAS_VECTOR]->(its:Vector {row: 0})
WITH given, its.model AS model, [] + its.values AS wanted
MATCH (image:Image:Sgp)-[:HAS_VECTOR]->(own:Vector {row: 0})
WHERE image <> given AND own.model = model
RETURN image.id AS image, image.name AS name, vector.similarity.cosine([] + own.values, wanted) AS similarity
ORDER BY similarity DESC, image LIMIT $limit
