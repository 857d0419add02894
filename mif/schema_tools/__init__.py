"""The `mif schema` commands: show, check and diff."""
