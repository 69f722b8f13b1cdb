// What similar category pairs say about one pair, which need never have been seen related.
// One step of the walk along the stored SIMILAR_TO edges, without normalising. Both labels must be stored
// categories. `sgp prior show` gives the walk's exact limit, for any labels.
// $dataset: name - The dataset whose statistics are read.
// $subject: name - The subject's label.
// $object: name - The object's label.
// $temperature: number = 0.07 - Labels are as similar as exp((cosine - 1) / temperature).
// $limit: integer = 20 - Most rows.
MATCH (s:Sgp {key: 'Category\t' + $subject})
MATCH (o:Sgp {key: 'Category\t' + $object})
WITH [[s.name, 1.0]] + [(s)-[e:SIMILAR_TO]->(near:Sgp) | [near.name, e.weight]] AS subjects,
  [[o.name, 1.0]] + [(o)-[e:SIMILAR_TO]->(near:Sgp) | [near.name, e.weight]] AS objects
UNWIND subjects AS a
UNWIND objects AS b
WITH 'CategoryPair\t' + $dataset + '\t' + a[0] + '\t' + b[0] AS key,
  exp((a[1] + b[1] - 2) / $temperature) AS similarity
MATCH (pair:Sgp {key: key})
MATCH (pair)<-[observed:OBSERVED_WITH]-(predicate:Sgp)
RETURN predicate.name AS predicate, sum(similarity * observed.count) AS weight, count(*) AS pairs
ORDER BY weight DESC, predicate
LIMIT $limit
