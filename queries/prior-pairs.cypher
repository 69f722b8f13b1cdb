// The category pairs that a predicate joins, commonest first.
// share is Pr(pair | predicate): a row of AVR's matrix D0.
// $dataset: name - The dataset whose statistics are read.
// $predicate: name - The predicate.
// $limit: integer = 20 - Most rows.
MATCH (:Sgp {key: 'Predicate\t' + $predicate})-[observed:OBSERVED_WITH]->(pair:Sgp)
WHERE pair.dataset = $dataset
WITH sum(observed.count) AS total, collect([pair.subject, pair.object, observed.count]) AS pairs
UNWIND pairs AS pair
RETURN pair[0] AS subject, pair[1] AS object, pair[2] AS count, toFloat(pair[2]) / total AS share
ORDER BY count DESC, subject, object
LIMIT $limit
