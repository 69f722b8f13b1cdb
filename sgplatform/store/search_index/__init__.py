"""The inverted index that makes searches fast. All of it follows from the scenes."""
