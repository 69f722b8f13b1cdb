// The predicates observed from one category to another, commonest first.
// Like every prior query, it counts a dataset's human labels outside val and test.
// $dataset: name - The dataset whose statistics are read.
// $subject: name - The subject's label.
// $object: name - The object's label.
MATCH (pair:Sgp {key: 'CategoryPair\t' + $dataset + '\t' + $subject + '\t' + $object})
MATCH (pair)<-[observed:OBSERVED_WITH]-(predicate:Sgp)
RETURN predicate.name AS predicate, observed.count AS count, toFloat(observed.count) / pair.count AS share
ORDER BY count DESC, predicate
