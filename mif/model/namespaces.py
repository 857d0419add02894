"""Holds a bundle's per-namespace settings, and applies them to concepts."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec import Struct, field
from msgspec.structs import replace

from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.temporal import Timeline
from mif.model.vocabulary import CONCEPT_TYPES

_NAMESPACE_LINE = r"""(?m)^["']?namespace["']?[ \t]*[:=][ \t]*["']?([\w/+.-]+)"""


class InvalidSetting(Struct, frozen=True):
    """A setting that has no effect. `span` locates it in `text`, the content of the file at `path`."""

    path: str
    text: str
    span: tuple[int, int]
    message: str


class NamespaceSettings(Struct, frozen=True):
    """The settings of all namespaces, keyed by `normalize_namespace`. A namespace inherits from its nearest ancestor.

    `agreement_patterns` are the glob patterns of the namespaces that sharing agreements cover. `unreadable_files` are
    the settings files that cannot be parsed; any of them might declare a namespace read-only.
    """

    ttls: dict[str, float] = field(default_factory=dict)
    read_only: dict[str, bool] = field(default_factory=dict)
    provenance_required: dict[str, bool] = field(default_factory=dict)
    agreement_patterns: list[str] = field(default_factory=list)
    invalid_settings: list[InvalidSetting] = field(default_factory=list)
    unreadable_files: list[str] = field(default_factory=list)

    @property
    def has_settings(self) -> bool:
        """Whether any field differs from its default."""
        return self != NamespaceSettings()

    @property
    def has_write_restrictions(self) -> bool:
        """Whether `get_write_error` can return an error for some namespace."""
        return bool(self.unreadable_files) or any(self.read_only.values())

    def get_write_error(self, namespace: object) -> str:
        """Return the reason that a concept in `namespace` must not be written, or "" if it may be."""
        if self.unreadable_files:
            path = self.unreadable_files[0]
            return f"cannot parse {path}, which may declare a read-only namespace; fix it before writing"
        if _get_inherited_setting(self.read_only, namespace):
            return f"the namespace {format_code(namespace)} is read-only"
        return ""

    def requires_provenance(self, namespace: object) -> bool:
        """Return whether concepts in `namespace` must have `provenance`."""
        return bool(_get_inherited_setting(self.provenance_required, namespace))

    def has_agreement(self, namespace: str) -> bool:
        """Return whether a sharing agreement covers `namespace` or one of its ancestors."""
        names = _list_self_and_ancestors(namespace)
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.agreement_patterns)

    def apply_default_ttl(self, timeline: Timeline) -> Timeline:
        """Return `timeline`, or a copy with the TTL of its namespace if it has no `ttl`."""
        ttl = _get_inherited_setting(self.ttls, timeline.namespace) if timeline.ttl is None else None
        return timeline if ttl is None else replace(timeline, ttl=ttl, ttl_inherited=True)


def normalize_namespace(namespace: str) -> str:
    """Remove differences of case, outer slashes and root form, so that none can bypass a read-only namespace."""
    return add_root_underscore(namespace.strip().strip("/").lower())


def add_root_underscore(namespace: str) -> str:
    """Return `namespace` with a base-type root as `_semantic`, not `semantic`. The two are equal (MIF 10.2)."""
    return "_" + namespace if namespace.partition("/")[0] in CONCEPT_TYPES else namespace


def get_root_type(namespace: object) -> str | None:
    """Return the base type that is the root of `namespace`, with or without the underscore, or None."""
    if type(namespace) is not str:
        return None
    root = namespace.partition("/")[0].removeprefix("_")
    return root if root in CONCEPT_TYPES else None


def choose_root_prefix(namespace_counts: Mapping[str, int]) -> str:
    """Return "_", which MIF 10.2 recommends, or "" if most base-type roots in `namespace_counts` omit it."""
    counts = [(name.startswith("_"), count) for name, count in namespace_counts.items() if get_root_type(name)]
    underscore_count = sum(count for has_underscore, count in counts if has_underscore)
    return "_" if 2 * underscore_count >= sum(count for _, count in counts) else ""


def get_namespace(concept: Concept) -> object:
    """Return the unvalidated `namespace` of `concept`, or None if it has none.

    If the frontmatter does not parse, the text is searched instead, so that a fix cannot bypass the read-only check.
    """
    if concept.is_reserved or concept.lacks_frontmatter:
        return None
    if concept.fault:
        match = re.search(_NAMESPACE_LINE, concept.text)
        return match[1] if match else None
    return concept.data.get("namespace")


def is_shared_namespace(namespace: object) -> bool:
    """Return whether `namespace` is `_shared` or one of its descendants."""
    return type(namespace) is str and namespace.partition("/")[0] == "_shared"


def _list_self_and_ancestors(namespace: str) -> list[str]:
    """Return the normalized `namespace` and its ancestors, nearest first."""
    segments = normalize_namespace(namespace).split("/")
    return ["/".join(segments[:length]) for length in range(len(segments), 0, -1)]


def _get_inherited_setting[T](settings: dict[str, T], namespace: object) -> T | None:
    """Return the setting of `namespace` or of its nearest ancestor that has one, else None."""
    if not settings or type(namespace) is not str:
        return None
    return next((settings[name] for name in _list_self_and_ancestors(namespace) if name in settings), None)
