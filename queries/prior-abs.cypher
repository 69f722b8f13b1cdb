// How the boxes of related categories lie to each other: AUG's dictionary M, commonest pairs first.
// contains and inside count the subject's box holding the object's, and the reverse. zoom_out describes
// the other overlapping boxes and zoom_in the disjoint ones.
// $dataset: name - The dataset whose statistics are read.
// $subject: name = null - Only this subject label.
// $object: name = null - Only this object label.
// $limit: integer = 20 - Most rows.
MATCH (pair:CategoryPair:Sgp)
WHERE pair.dataset = $dataset
  AND ($subject IS NULL OR pair.subject = $subject) AND ($object IS NULL OR pair.object = $object)
RETURN pair.subject AS subject, pair.object AS object, pair.count AS count,
  pair.contains AS `contains`, pair.inside AS inside,
  pair.zoom_out_count AS zoom_out_count, pair.zoom_out_mean AS zoom_out_mean,
  pair.zoom_out_variance AS zoom_out_variance,
  pair.zoom_out_min AS zoom_out_min, pair.zoom_out_max AS zoom_out_max,
  pair.zoom_in_count AS zoom_in_count, pair.zoom_in_mean AS zoom_in_mean,
  pair.zoom_in_variance AS zoom_in_variance,
  pair.zoom_in_min AS zoom_in_min, pair.zoom_in_max AS zoom_in_max
ORDER BY count DESC, subject, object
LIMIT $limit
