// Relations whose boxes contradict them, such as an "above" whose subject is lower than its object.
// offset is how far the subject's centre lies on the wrong side, as a share of the picture.
// $predicate: name - The predicate.
// $side: name = "above" - Where it puts the subject: above, below, left or right.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (image:Image:Sgp)-[:CONTAINS]->(s)-[r:RELATES]->(o)
WHERE r.predicate = $predicate
  AND ($dataset IS NULL OR s.dataset = $dataset
    OR (s.dataset IS NULL AND $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]))
  AND ($source IS NULL OR $source = CASE s.source WHEN 'human' THEN 'human' ELSE 'predicted' END)
WITH image, s, r, o, (s.x1 + s.x2 - o.x1 - o.x2) / 2 / image.width AS dx,
  (s.y1 + s.y2 - o.y1 - o.y2) / 2 / image.height AS dy
WITH image, s, r, o,
  CASE $side WHEN 'above' THEN dy WHEN 'below' THEN -dy WHEN 'left' THEN dx WHEN 'right' THEN -dx END AS wrong
WHERE wrong > 0
RETURN coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  s.label AS subject, o.label AS object, r.source AS source, wrong AS `offset`
ORDER BY `offset` DESC, name, subject, object, source
LIMIT $limit
