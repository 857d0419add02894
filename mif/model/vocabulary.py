"""The keys, types and file names that MIF defines, and functions that recognize and normalize them."""

import re
from functools import lru_cache
from unicodedata import normalize
lazy import uuid

from mif.messages import normalize_key
from mif.syntax.data import JsonObject, KeyPath

# Top-level keys, in the order that MIF's tools write them.
KEY_ORDER = (
    "id", "type", "memoryType", "created", "modified", "namespace", "title", "summary", "properties", "compressedAt",
    "tags", "aliases", "temporal", "provenance", "embedding", "relationships", "citations", "documents", "entities",
    "ontology", "entity", "extensions",
)  # fmt: skip
KNOWN_KEYS = frozenset(KEY_ORDER)
CONCEPT_TYPES = ("semantic", "episodic", "procedural")
DECAY_MODELS = ("none", "linear", "exponential", "step")
RESERVED_FILES = ("index.md", "log.md")
MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
MAX_SUMMARY_LENGTH = 500
RETENTION_KEY_PATH: KeyPath = ("extensions", "retention")
STATEMENTS_KEY_PATH: KeyPath = ("provenance", "statements")

TEMPORAL_KEYS = frozenset(
    ("@type", "validFrom", "validUntil", "recordedAt", "ttl", "decay", "accessCount", "lastAccessed",
     "reinforcementHistory")
)  # fmt: skip
# The keys of a validity window, in `temporal` and in the `metadata` of a relationship.
VALIDITY_KEYS = ("validFrom", "validUntil")
DECAY_KEYS = frozenset(("model", "halfLife", "currentStrength", "strength", "lastReinforced"))
# The canonical path of each temporal key, by its `normalize_key` form.
CANONICAL_TEMPORAL_KEY_PATHS: dict[str, KeyPath] = {
    **{normalize_key(key): ("temporal", key) for key in sorted(TEMPORAL_KEYS - {"@type"})},
    **{normalize_key(key): ("temporal", "decay", key) for key in sorted(DECAY_KEYS)},
    "decaymodel": ("temporal", "decay", "model"),
}

# An inverse type states the same relationship as its forward type, with source and target swapped.
FORWARD_TYPE_BY_INVERSE = {
    "derives": "derived-from", "superseded-by": "supersedes", "contains": "part-of", "implemented-by": "implements",
    "used-by": "uses", "created-by": "created", "mentions": "mentioned-in",
}  # fmt: skip
SUPERSESSION_TYPES = ("supersedes", "superseded-by")
# A relationship of these types does not mean that its target is still needed.
NON_CITING_TYPES = (*SUPERSESSION_TYPES, "conflicts-with")
CORE_RELATIONSHIPS = ("relates-to", "conflicts-with", *FORWARD_TYPE_BY_INVERSE.values(), *FORWARD_TYPE_BY_INVERSE)

ONTOLOGY_SUFFIXES = (".ontology.yaml", ".ontology.yml")
URN_PREFIX = "urn:mif:"
NON_CONCEPT_URN_PREFIXES = tuple(
    f"{URN_PREFIX}{name}:" for name in ("entity", "agent", "activity", "conversation", "vector", "bundle")
)
# The UUID 5 namespace that MIF's tools use.
_UUID_NAMESPACE = 0x2D637DB4_B33E_5A8F_9663_B8DFF8CF358B

# These are bound methods instead of functions, because they run for every link.
is_uuid = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").fullmatch
is_relationship_type = re.compile(r"[a-z0-9][a-z0-9-]*(?::[a-z0-9][a-z0-9-]*)?").fullmatch


def derive_uuid(name: str) -> str:
    """Return the UUID that MIF's tools derive from a slug or a path."""
    return str(uuid.uuid5(uuid.UUID(int=_UUID_NAMESPACE), name))


@lru_cache(maxsize=1024)
def to_kebab_case(name: str) -> str:
    """Convert `DerivedFrom`, `derived_from` or `DERIVED FROM` to `derived-from`."""
    return re.sub(r"[\s_-]+|(?<=[a-z0-9])(?=[A-Z])", "-", name.strip()).lower()


def is_reserved_file(path: str) -> bool:
    """Return whether `path` is an `index.md` or a `log.md`, which are not concepts."""
    return path.endswith(RESERVED_FILES) and path.rpartition("/")[2] in RESERVED_FILES


def is_index_file(path: str) -> bool:
    """Return whether the file name of `path` is `index.md`."""
    return path.endswith("index.md") and is_reserved_file(path)


def is_mnemonic_file(path: str) -> bool:
    """Return whether `path` belongs to mnemonic, whose tools read only their own key and relationship type names."""
    return path.endswith(".memory.md")


def is_markdown_file(path: str) -> bool:
    """Return whether `path` has a Markdown suffix. Only `.md` files can be concepts, but all can link to one."""
    return path.lower().endswith(MARKDOWN_SUFFIXES)


def sort_frontmatter_keys(data: JsonObject) -> JsonObject:
    """Return a copy of `data` with MIF's keys in `KEY_ORDER`, followed by the other keys in their original order."""
    return {key: data[key] for key in KEY_ORDER if key in data} | data


@lru_cache(maxsize=4096)
def derive_namespace_suffix(directory: str) -> str:
    """Convert `directory` to namespace segments, such as `Café notes/2026` to `/Cafe-notes/2026`."""
    ascii_directory = normalize("NFKD", directory.replace("ß", "ss")).encode("ascii", "ignore").decode()
    segments = (re.sub(r"[^A-Za-z0-9_-]+", "-", segment).strip("-") for segment in ascii_directory.split("/"))
    return "".join(f"/{segment}" for segment in segments if segment)
