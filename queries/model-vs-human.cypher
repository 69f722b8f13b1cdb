// For each predicate, how many human relations the stored predictions repeat.
// Only images with predictions count. paired: the model relates the same two things; agreed: with the
// same predicate. For benchmark figures, use `sgp eval`.
// $dataset: name = null - Only this dataset's human labels.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp) WHERE image.predicted_by IS NOT NULL
MATCH (image)-[:CONTAINS]->(s)-[human:RELATES]->(o)
WHERE human.source = 'human' AND ($dataset IS NULL OR s.dataset = $dataset)
WITH DISTINCT image, s.thing AS s_thing, o.thing AS o_thing, human.predicate AS predicate
WITH image, predicate,
  [(image)-[:CONTAINS]->(a)-[r:RELATES]->(b)
    WHERE r.source <> 'human' AND a.thing = s_thing AND b.thing = o_thing | r.predicate] AS predicted
WITH predicate, count(*) AS labelled, sum(CASE WHEN size(predicted) > 0 THEN 1 ELSE 0 END) AS paired,
  sum(CASE WHEN predicate IN predicted THEN 1 ELSE 0 END) AS agreed
RETURN predicate, labelled, paired, agreed, toFloat(agreed) / labelled AS recall
ORDER BY labelled DESC, predicate
LIMIT $limit
