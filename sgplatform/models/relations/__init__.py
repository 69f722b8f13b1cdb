"""Relation models: from boxes and labels, and for some from pixels, to scored predicates."""
