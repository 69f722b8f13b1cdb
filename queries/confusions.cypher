// What the model says instead, where it relates the same two things as a person but by another predicate.
// $dataset: name = null - Only this dataset's human labels.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp) WHERE image.predicted_by IS NOT NULL
MATCH (image)-[:CONTAINS]->(s)-[human:RELATES]->(o)
WHERE human.source = 'human' AND ($dataset IS NULL OR s.dataset = $dataset)
WITH DISTINCT image, s.thing AS s_thing, o.thing AS o_thing, human.predicate AS predicate
WITH image, predicate,
  [(image)-[:CONTAINS]->(a)-[r:RELATES]->(b)
    WHERE r.source <> 'human' AND a.thing = s_thing AND b.thing = o_thing | r.predicate] AS predicted
WHERE NOT predicate IN predicted
UNWIND predicted AS guess
RETURN predicate AS human, guess AS model, count(*) AS relations, min(image.name) AS example
ORDER BY relations DESC, human, model
LIMIT $limit
