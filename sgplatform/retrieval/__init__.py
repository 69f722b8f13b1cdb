"""Search by pattern (`search`), by likeness (`similarity`) and by named Cypher (`library`)."""
