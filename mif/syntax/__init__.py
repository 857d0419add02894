"""Parses and emits YAML, Markdown and JSON, with source positions. It is independent of MIF and does no file I/O."""
