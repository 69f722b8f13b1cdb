"""Search by sentence (`sentences`), pattern (`search`), example (`similar_scenes`) and Cypher (`library`)."""
