// One image's relations, surest first, with everyone who states each.
// $image: image - Its id, name or file.
MATCH (image:Sgp {key: 'Image\t' + $image})
MATCH (image)-[:CONTAINS]->(s)-[r:RELATES]->(o)
WITH s, r, o ORDER BY r.source
RETURN s.label AS subject, r.predicate AS predicate, o.label AS object, max(r.score) AS score,
  collect(DISTINCT r.source) AS sources, s.thing AS subject_thing, o.thing AS object_thing
ORDER BY score DESC, subject_thing, object_thing, predicate
