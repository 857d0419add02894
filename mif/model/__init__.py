"""Interprets the text of one file as MIF: concept, references, timeline and privacy. It does no file I/O."""
