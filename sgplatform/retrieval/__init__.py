"""Search by pattern (`search`), by example (`similar_scenes`) and by named Cypher (`library`)."""
