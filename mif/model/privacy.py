"""Detects files in the `_local` namespace, which must be excluded from all shared output.

The checks fail closed: a malformed file that appears to be local is treated as local.
"""

import re
from functools import lru_cache
from typing import Any

from mif.model.concept import Concept
from mif.model.vocabulary import derive_namespace_suffix
from mif.syntax.data import get_nested

LOCAL_PREFIX = "_local"

_LOCAL_VALUE = re.compile(r"\W*_local", re.IGNORECASE)
# The key is at the start of a line (YAML, TOML, a diff), or follows a brace or a comma (JSON, a flow mapping).
_LOCAL_NAMESPACE_LINE = r"""(?im)(?:^[^\w\n`]*+|[{,][ \t"']*+)namespace["' \t]*+[:=]\W*+_local"""
_CODE_FENCE = r"(?m)^ {0,3}(?P<marker>`{3,}|~{3,})(?P<info>.*)"
_CARRIAGE_RETURN = re.compile(r"\r\n?")
_FRONTMATTER_OPENING = re.compile(r"(?:\s|<!--.*?-->)*+(?:---|\+\+\+)", re.DOTALL)
# `_local` with optional NUL bytes between its letters, which covers UTF-8, UTF-16 and UTF-32.
_LOCAL_IN_ANY_ENCODING = re.compile(b"\0*".join(bytes([letter]) for letter in b"_local"), re.IGNORECASE)


def is_local_concept(concept: Concept) -> bool:
    """Return whether `concept` declares a `_local` namespace, even in invalid or misplaced frontmatter."""
    if concept.lacks_frontmatter:
        return has_local_namespace_line(concept.text)
    if concept.fault:  # Invalid frontmatter could declare the namespace in any syntax.
        return "_local" in concept.text.replace("\0", "").lower()
    data = concept.data
    if _has_local_namespace_key(data):
        return True
    # A conversion from OKF keeps an invalid namespace under `extensions.okf`.
    if "extensions" in data and _has_local_namespace_key(get_nested(data, "extensions", "okf")):
        return True
    if concept.is_reserved or _FRONTMATTER_OPENING.match(concept.body):
        return has_local_namespace_line(concept.body)
    return False


def is_local_namespace(namespace: Any) -> bool:
    """Return whether `namespace` is a string that starts with `_local`, in any letter case."""
    return type(namespace) is str and namespace.lower().startswith(LOCAL_PREFIX)


def has_local_directory(directory: str) -> bool:
    """Return whether a component of the relative path `directory` is named `_local…`."""
    return f"/{LOCAL_PREFIX}" in "/" + directory.lower()


def derive_local_namespace(directory: str) -> str:
    """Return the namespace of a local concept in `directory`: `_local/diary` for `_local/diary/` and for `diary/`."""
    components = [component for component in directory.split("/") if component.lower() != LOCAL_PREFIX]
    return LOCAL_PREFIX + derive_namespace_suffix("/".join(components))


def may_be_local(raw: bytes) -> bool:
    """Return False only if the file cannot be local. This fast check allows for UTF-16 and for YAML escapes."""
    return b"\\" in raw or bool(_LOCAL_IN_ANY_ENCODING.search(raw))


def is_local_asset(raw: bytes) -> bool:
    """Return whether a file that is not parsed as a concept, such as a backup or a projection, is local."""
    return bool(_LOCAL_IN_ANY_ENCODING.search(raw)) and has_local_namespace_line(raw.decode(errors="replace"))


def has_local_namespace_line(text: str) -> bool:
    """Return whether `text` sets `namespace` to `_local` outside a code fence.

    A line in a fence is only an example. A fence that is never closed does not count as one.
    """
    text = text.replace("\0", "")
    if LOCAL_PREFIX not in text.lower():
        return False
    text = _CARRIAGE_RETURN.sub("\n", text)
    opening_fence = None
    prose_start = 0
    for fence in re.finditer(_CODE_FENCE, text):
        if opening_fence is None:
            opening_fence = fence
        elif fence["marker"].startswith(opening_fence["marker"]) and not fence["info"].strip():
            if re.compile(_LOCAL_NAMESPACE_LINE).search(text, prose_start, opening_fence.start()):
                return True
            opening_fence = None
            prose_start = fence.end()
    return bool(re.compile(_LOCAL_NAMESPACE_LINE).search(text, prose_start))


def _has_local_namespace_key(data: Any) -> bool:
    """Return whether `data` has a `namespace` key, in any letter case, whose value starts with `_local`."""
    if type(data) is dict:
        for key in _select_namespace_keys(tuple(data)):
            if _LOCAL_VALUE.match(str(data[key])):
                return True
    return False


@lru_cache(maxsize=256)
def _select_namespace_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `keys` that are `namespace` in any letter case. Cached, because many files have the same keys."""
    return tuple(key for key in keys if key.lower() == "namespace")
