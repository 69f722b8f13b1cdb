// Pairs of two classes whose boxes have a position to each other, whether or not a relation joins them.
// $subject: name - One class.
// $position: position - As in a pattern: @left, @right, @above, @below, @inside, @around, @near, @far, @smaller or @larger.
// $object: name - The other class.
// $dataset: name = null - Only this dataset's images and human labels.
// $source: name = null - Only `human` labels, or only `predicted` ones.
// $limit: integer = 20 - Most rows.
MATCH (s:Object) WHERE s.label = $subject
WITH s MATCH (s)<-[:CONTAINS]-(image:Sgp)
WHERE $dataset IS NULL OR $dataset IN [(image)-[:IN_DATASET]->(d) | d.name]
MATCH (image)-[:CONTAINS]->(o)
WHERE o.label = $object AND o.thing <> s.thing
  AND all(one IN [s, o] WHERE ($dataset IS NULL OR coalesce(one.dataset, $dataset) = $dataset)
    AND ($source IS NULL OR $source = CASE one.source WHEN 'human' THEN 'human' ELSE 'predicted' END))
// right, below, around and larger are left, above, inside and smaller with the two swapped.
WITH image, s, o, $position IN ['@right', '@below', '@around', '@larger'] AS swapped
WITH image, s, o, CASE WHEN swapped THEN o ELSE s END AS a, CASE WHEN swapped THEN s ELSE o END AS b
WITH image, s, o, a, b, a.x2 - a.x1 AS w, a.y2 - a.y1 AS h
WITH image, s, o, a, b, w, h, w * h < (b.x2 - b.x1) * (b.y2 - b.y1) AS smaller,
  abs(a.x1 + a.x2 - b.x1 - b.x2) < (w + b.x2 - b.x1) * 1.5
    AND abs(a.y1 + a.y2 - b.y1 - b.y2) < (h + b.y2 - b.y1) * 1.5 AS near
WHERE ($position IN ['@left', '@right'] AND (a.x1 + a.x2 < 2 * b.x1 OR 2 * a.x2 < b.x1 + b.x2))
  OR ($position IN ['@above', '@below'] AND (a.y1 + a.y2 < 2 * b.y1 OR 2 * a.y2 < b.y1 + b.y2))
  OR ($position IN ['@inside', '@around'] AND smaller
    AND b.x1 - a.x1 < w * 0.1 AND a.x2 - b.x2 < w * 0.1 AND b.y1 - a.y1 < h * 0.1 AND a.y2 - b.y2 < h * 0.1)
  OR ($position IN ['@smaller', '@larger'] AND smaller)
  OR ($position = '@near' AND near) OR ($position = '@far' AND NOT near)
WITH coalesce(head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name]), image.name) AS name,
  s.thing AS subject_thing, o.thing AS object_thing, max(s.score * o.score) AS score
RETURN name, score, subject_thing, object_thing
ORDER BY score DESC, name, subject_thing, object_thing
LIMIT $limit
