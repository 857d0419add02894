"""Helpers that the ontology tests share."""


def iter_single_replacements(node, value):
    """Yield every copy of `node` in which exactly one nested value is replaced by `value`."""
    if not isinstance(node, dict | list):
        return
    keys = node if isinstance(node, dict) else range(len(node))
    for key in keys:
        for replacement in (value, *iter_single_replacements(node[key], value)):
            copy = node.copy()
            copy[key] = replacement
            yield copy
