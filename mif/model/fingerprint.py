"""Computes the digests that detect whether a concept was edited. They are stored, so their definition is frozen."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

from mif.model.concept import Concept
from mif.syntax.data import JsonObject, KeyPath

# Compact JSON with sorted keys.
_encode_canonical = msgspec.json.Encoder(order="deterministic").encode


def compute_fingerprint(concept: Concept, ignored_paths: Iterable[KeyPath] = (), data: JsonObject | None = None) -> str:
    """Return a digest of the frontmatter data without `ignored_paths`, the YAML comments and the body.

    `data`, if provided, replaces the concept's data. Line endings and YAML style do not affect the result.
    """
    comments = [comment for _, comment in concept.get_comments()]
    values = omit_key_paths(concept.data if data is None else data, ignored_paths)
    return compute_value_digest([values, comments, concept.body.replace("\r\n", "\n")])


def compute_value_digest(value: Any) -> str:
    """Return the hexadecimal SHA-256 digest of the canonical JSON encoding of `value`."""
    return sha256(_encode_canonical(value)).hexdigest()


def is_json_equal(left: Any, right: Any) -> bool:
    """Return whether two values have the same JSON encoding. Unlike `==`, this distinguishes 1, 1.0 and true."""
    return _encode_canonical(left) == _encode_canonical(right)


def omit_key_paths(data: Any, key_paths: Iterable[KeyPath]) -> Any:
    """Return `data` without the values at `key_paths`, and without the mappings that their removal leaves empty.

    `data` is not modified. If nothing is removed, the same object is returned.
    """
    for key_path in key_paths:
        key = key_path[0]
        if type(data) is not dict or key not in data:
            continue
        remainder = omit_key_paths(data[key], [key_path[1:]]) if len(key_path) > 1 else {}
        if remainder is data[key]:
            continue
        data = dict(data)
        if remainder:
            data[key] = remainder
        else:
            del data[key]
    return data
