"""Resolves and formats the targets of links and relationships, without access to the bundle."""

import posixpath
import re
lazy from urllib.parse import quote, unquote

from mif.model.vocabulary import STATEMENTS_KEY_PATH, URN_PREFIX, is_uuid
from mif.syntax.data import JsonObject, enumerate_mappings, get_nested

OUTSIDE_ROOT_PREFIX = "../"
# A URL scheme, whose colon may be percent-encoded, or a protocol-relative URL.
_EXTERNAL_TARGET = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*(?::|%3[aA])|//")
_UNSAFE_TARGET_CHARACTER = re.compile(r"[\x00-\x20\x7f%#?()<>\[\]\\\"&]")


def resolve_target(target: str, source_path: str) -> str | None:
    """Resolve a `target` in the file `source_path` to a path from the bundle root, or to a lower-case `urn:mif:<uuid>`.

    A path that leaves the root starts with `OUTSIDE_ROOT_PREFIX`. Return None for any other target, such as a URL or a
    bare fragment.
    """
    if ":" in target or "%" in target or target.startswith("//"):
        if target.startswith(URN_PREFIX):
            urn = target.partition("#")[0]
            return urn.lower() if is_uuid(urn, len(URN_PREFIX)) else None
        if _EXTERNAL_TARGET.match(target):
            return None
    path = target.partition("#")[0].partition("?")[0] if "#" in target or "?" in target else target
    if not path:
        return None
    if is_uuid(path):  # mnemonic writes a bare UUID as a target.
        return URN_PREFIX + path.lower()
    directory = "" if path[0] == "/" else get_directory_prefix(source_path)
    if "%" in path:
        path = unquote(path)
    path = posixpath.normpath(directory + path.lstrip("/"))
    return OUTSIDE_ROOT_PREFIX if path == ".." else path


def get_directory_prefix(path: str) -> str:
    """Return the directory of `path` with a trailing slash, or "" for a file in the root."""
    return path[: path.rfind("/") + 1]


def is_external_target(target: str) -> bool:
    """Return whether `target` has a URL scheme or starts with `//`."""
    return bool(_EXTERNAL_TARGET.match(target))


def format_rooted_target(path: str) -> str:
    """Return the percent-encoded target that refers to `path` from any file in its bundle."""
    return "/" + _UNSAFE_TARGET_CHARACTER.sub(lambda match: quote(match[0], safe=""), path)


def derive_link_label(name: str) -> str:
    """Return a link text for `name`, a result of `resolve_target`. It reveals no more than the target itself."""
    return name.rstrip("/").rpartition("/")[2].removeprefix(URN_PREFIX).removesuffix(".md")


def extract_relationships(data: JsonObject) -> list[tuple[int, str, str]]:
    """Return the index, type and target of each frontmatter relationship whose type and target are strings."""
    entries = data.get("relationships")
    if type(entries) is not list:
        return []
    relationships = []
    for index, entry in enumerate(entries):
        if type(entry) is dict:
            relationship_type = entry.get("type")
            target = entry.get("target")
            if type(relationship_type) is str and type(target) is str:
                relationships.append((index, relationship_type, target))
    return relationships


def extract_statement_relationships(data: JsonObject) -> list[tuple[int, str, str]]:
    """Return the entry's index, the type and the target of each relationship named in `provenance.statements`."""
    relationships = []
    for index, statement in enumerate_mappings(get_nested(data, *STATEMENTS_KEY_PATH)):
        relationship_type = get_nested(statement, "relationship", "type")
        target = get_nested(statement, "relationship", "target")
        if type(relationship_type) is str and type(target) is str:
            relationships.append((index, relationship_type, target))
    return relationships


def get_concept_urn(data: JsonObject) -> str:
    """Return the concept's URN in the form that `resolve_target` returns, or "" if its `id` is not a UUID."""
    identifier = data.get("id")
    return URN_PREFIX + identifier.lower() if type(identifier) is str and is_uuid(identifier) else ""
