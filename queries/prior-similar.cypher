// The categories whose labels mean most nearly the same as one category's.
// weight is the cosine of the two MiniLM embeddings. Only those from 0.5 are stored.
// $category: name - The label.
// $limit: integer = 20 - Most rows.
MATCH (:Sgp {key: 'Category\t' + $category})-[similar:SIMILAR_TO]->(other:Sgp)
RETURN other.name AS category, similar.weight AS weight
ORDER BY weight DESC, category
LIMIT $limit
