"""Search in plain words: a sentence is parsed, its words are looked up, and its parts are bound to boxes."""
