// What people reject most often: the model's commonest mistakes.
// name is the predicate of a relation from label to object_label, or an attribute of label.
// $kind: name = null - Only `object`, `relation` or `attribute`.
// $dataset: name = null - Only this dataset's rejections.
// $limit: integer = 20 - Most rows.
MATCH (r:Rejection:Sgp)<-[:CORRECTED_BY]-(image)
WHERE ($kind IS NULL OR r.kind = $kind) AND ($dataset IS NULL OR r.dataset = $dataset)
RETURN r.kind AS kind, r.label AS label, r.name AS name, r.object_label AS object_label, count(*) AS rejections,
  min(image.name) AS example
ORDER BY rejections DESC, kind, label, name, object_label
LIMIT $limit
