// Triples that people labelled in val or test, and that the dataset's statistics have never seen.
// $dataset: name - The dataset.
// $split: name = "test" - The held-out split.
// $limit: integer = 20 - Most rows.
MATCH (dataset:Sgp {key: 'Dataset\t' + $dataset})
MATCH (dataset)<-[member:IN_DATASET]-(image) WHERE member.split = $split
WITH DISTINCT image
MATCH (image)-[:CONTAINS]->(s)-[r:RELATES]->(o) WHERE s.dataset = $dataset
WITH s.label AS subject, r.predicate AS predicate, o.label AS object, sum(r.count) AS rows, min(image.name) AS example
WITH subject, predicate, object, rows, example,
  'CategoryPair\t' + $dataset + '\t' + subject + '\t' + object AS key
OPTIONAL MATCH (pair:Sgp {key: key})
WITH subject, predicate, object, rows, example, pair
WHERE pair IS NULL OR NOT predicate IN [(pair)<-[:OBSERVED_WITH]-(p) | p.name]
RETURN subject, predicate, object, rows, example
ORDER BY rows DESC, subject, predicate, object
LIMIT $limit
