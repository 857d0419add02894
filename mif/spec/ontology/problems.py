"""Define the problems that ontology validation reports."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from mif.messages import format_code, format_suggestion
from mif.spec.ontology.scope import ResolvedField
from mif.syntax.data import KeyPath

# A problem that an ontology inherits has no key of its own, so it is reported here.
EXTENDS_KEY_PATH: KeyPath = ("ontology", "extends")


class OntologyProblem(NamedTuple):
    """A problem at `key_path` of an ontology file or of `.mif/config.yaml`.

    `rule` is the lint rule that reports it. `code` is its code in MIF 4.3, if that section lists it. `key` names the
    definition that has the problem, if it differs from `key_path` because the definition is inherited.
    """

    rule: str
    key_path: KeyPath
    message: str
    code: str | None = None
    key: str = ""
    on_key: bool = False


def describe_conflict(field: ResolvedField) -> str:
    """Return each conflicting value of `field` with the ontology or trait that defines it."""
    return ", ".join(
        f"{format_code(_format_value(value))} in {format_code(source)}"
        for source, value in field.values_by_source.items()
    )


def format_remedy(name: str, known_names: Iterable[str], fallback: str) -> str:
    """Return a message suffix that suggests one of `known_names` for `name`, or else gives the `fallback` remedy."""
    return format_suggestion(name, known_names) or f"; {fallback}"


def _format_value(value: object) -> str:
    """Format `value` as YAML flow text, without the `description` of a field definition."""
    if type(value) is dict:
        entries = (f"{key}: {_format_value(child)}" for key, child in value.items() if not _is_description(key, child))
        return "{" + ", ".join(entries) + "}"
    if type(value) is list:
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return value if type(value) is str else msgspec.json.encode(value).decode()


def _is_description(key: str, value: object) -> bool:
    return key == "description" and type(value) is str
