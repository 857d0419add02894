"""Rules for reserved namespace prefixes and for a bundle's namespace settings."""

from collections.abc import Iterator

from mif.lint.context import FileContext
from mif.lint.registry import Problem, register_rule
from mif.lint.settings import LintSettings
from mif.messages import format_code, format_suggestion
from mif.model.namespaces import get_root_type, is_shared_namespace
from mif.model.vocabulary import CONCEPT_TYPES
from mif.spec.conformance import is_empty_block
from mif.syntax.source import SourceFile
from mif.workspace.namespace_config import SHARED_AGREEMENTS_DIRECTORY

_RESERVED_PREFIXES = (
    "_public",
    "_shared",
    "_local",
    "_system",
    *(f"_{concept_type}" for concept_type in CONCEPT_TYPES),
)

_SAMPLE_AGREEMENT_FILES = {
    f"{SHARED_AGREEMENTS_DIRECTORY}/guild.yaml": "id: guild\nmembers: [north, south]\nnamespaces: [_shared/guild/*]"
}
_SAMPLE_CONFIG_FILES = {".mif/config.yaml": "reserved_prefixes:\n  _imported: {provenance_required: true}"}


@register_rule(
    "namespace-reserved",
    "warning",
    spec="10.2",
    triggers="namespace",
    bad="namespace: _locale/notes",
    good="namespace: _local/notes",
)
def check_namespace_reserved(file: FileContext) -> Iterator[Problem]:
    """A namespace starts with `_`, but not with a prefix that MIF or `.mif/config.yaml` reserves.

    A typo here can leak data: only `_local` excludes a concept from exports.
    """
    prefix = _get_namespace_prefix(file)
    if not prefix.startswith("_") or prefix in _RESERVED_PREFIXES:
        return
    declarations = file.lint_settings.declarations
    if declarations and prefix in declarations.reserved_prefixes:
        return
    remedy = format_suggestion(prefix, _RESERVED_PREFIXES)
    if not remedy:
        remedy = "; declare it under `reserved_prefixes` in .mif/config.yaml, or remove the `_`"
    yield Problem(("namespace",), f"{format_code(prefix)} is not a reserved prefix{remedy}")


@register_rule(
    "namespace-type-mismatch",
    "warning",
    spec="10.2",
    triggers="namespace",
    bad="type: episodic\nnamespace: _semantic/incidents",
    good="type: episodic\nnamespace: _episodic/incidents",
)
def check_namespace_type_mismatch(file: FileContext) -> Iterator[Problem]:
    """The namespace has the prefix of a type other than the concept's `type`.

    `type` is authoritative, but a filter by namespace lists the concept with the other type. A base-type prefix means
    the same with and without its underscore.
    """
    prefix_type = get_root_type(file.data["namespace"])
    concept_type = file.data.get("type")
    if prefix_type and prefix_type != concept_type and concept_type in CONCEPT_TYPES:
        prefix = _get_namespace_prefix(file)
        message = (
            f"`{prefix}` is for {prefix_type} concepts, but this one is {concept_type}; "
            f"write `{prefix.replace(prefix_type, concept_type)}`, or change `type`"
        )
        yield Problem(("namespace",), message)


@register_rule(
    "agreement-missing",
    "warning",
    spec="10.4",
    triggers="namespace",
    bad={**_SAMPLE_AGREEMENT_FILES, "a.md": "namespace: _shared/club/rates"},
    good={**_SAMPLE_AGREEMENT_FILES, "a.md": "namespace: _shared/guild/rates"},
)
def check_agreement_missing(file: FileContext) -> Iterator[Problem]:
    """No agreement in `.mif/shared-agreements/` covers a `_shared` namespace.

    An agreement covers the namespaces that it lists under `namespaces`, and their descendants. `*` matches any text.
    """
    namespace = file.data["namespace"]
    if is_shared_namespace(namespace) and not file.lint_settings.tree.namespaces.has_agreement(namespace):
        message = (
            f"no agreement covers {format_code(namespace)}; "
            f"list it under `namespaces` in {SHARED_AGREEMENTS_DIRECTORY}/"
        )
        yield Problem(("namespace",), message)


@register_rule(
    "provenance-missing",
    "error",
    spec="10.5",
    triggers="namespace",
    bad={**_SAMPLE_CONFIG_FILES, "a.md": "namespace: _imported/wiki"},
    good={**_SAMPLE_CONFIG_FILES, "a.md": "namespace: _imported/wiki\nprovenance: {sourceType: external_import}"},
)
def check_provenance_missing(file: FileContext) -> Iterator[Problem]:
    """A concept has no `provenance`, although the bundle sets `provenance_required` for its namespace."""
    namespace = file.data["namespace"]
    is_required = file.lint_settings.tree.namespaces.requires_provenance(namespace)
    if is_required and is_empty_block(file.data.get("provenance")):
        yield Problem(("namespace",), f"{format_code(namespace)} requires `provenance`; add it, with a `sourceType`")


@register_rule(
    "namespace-setting-invalid",
    "warning",
    spec="10.5, 10.7",
    scope="bundle",
    bad={".mif/namespaces/sales.yaml": "default_ttl: a year", "a.md": ""},
    good={".mif/namespaces/sales.yaml": "default_ttl: P365D", "a.md": ""},
)
def check_namespace_setting_invalid(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A namespace setting or a shared agreement is misspelled or cannot be parsed, so it has no effect.

    These are read from `reserved_prefixes` in `.mif/config.yaml`, `.mif/namespaces/` and `.mif/shared-agreements/`.
    """
    for setting in settings.tree.namespaces.invalid_settings:
        yield SourceFile(setting.path, setting.text.encode()), Problem(range(*setting.span), setting.message)


def _get_namespace_prefix(file: FileContext) -> str:
    """Return the first segment of `namespace`, or "" if the value is not a string."""
    namespace = file.data["namespace"]
    return namespace.partition("/")[0] if type(namespace) is str else ""
