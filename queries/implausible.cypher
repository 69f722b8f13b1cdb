// Relations that the prior finds least likely: candidates for a second look.
// probability is Pr(predicate | subject, object) in the dataset's statistics. A label that the statistics
// count is judged with its own rows left out. Pairs with too few rows are not judged.
// $dataset: name - The dataset whose images are read and whose statistics judge them.
// $min_rows: integer = 10 - The least other rows that a category pair must have.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (dataset:Sgp {key: 'Dataset\t' + $dataset})
MATCH (dataset)<-[member:IN_DATASET]-(image)-[:CONTAINS]->(s)-[r:RELATES]->(o)
WHERE coalesce(s.dataset, $dataset) = $dataset
  AND ($source IS NULL OR $source = CASE r.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH DISTINCT image, s, r, o, 'CategoryPair\t' + $dataset + '\t' + s.label + '\t' + o.label AS key,
  CASE WHEN r.source = 'human' AND NOT coalesce(member.held_out, member.split IN ['val', 'test'], false) THEN r.count ELSE 0 END AS own
MATCH (pair:Sgp {key: key})
WITH image, s, r, o, pair.count - own AS pair_rows,
  reduce(rows = -own, n IN [(pair)<-[seen:OBSERVED_WITH]-(p) WHERE p.name = r.predicate | seen.count] | rows + n) AS rows
WHERE pair_rows >= $min_rows AND pair_rows > 0
RETURN coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  s.label AS subject, r.predicate AS predicate, o.label AS object, r.source AS source,
  toFloat(rows) / pair_rows AS probability, pair_rows
ORDER BY probability, pair_rows DESC, name, subject, predicate, object, source
LIMIT $limit
