"""Labels as text: embeddings, word forms and synonyms."""
