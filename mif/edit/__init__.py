"""Pure text edits: they are described as data, applied with minimal changes, and verified by parsing the result."""
