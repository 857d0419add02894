"""Defines, parses and validates the settings in `mif.toml`.

Each TOML table is a frozen struct. The class docstrings appear in the generated JSON Schema of the file.
"""

import math
from typing import Annotated, Any, Literal, get_args, get_origin
lazy import tomllib

import msgspec
from msgspec import Meta, Struct, field

from mif.errors import UsageError
from mif.messages import format_choices, format_code, format_suggestion, quote_key_path
from mif.model.datetimes import parse_duration, parse_informal_duration
from mif.syntax.data import KeyPath
from mif.syntax.errors import ReadFault

# These are plain assignments, because `_validate_setting` inspects them at run time.
Severity = Literal["error", "warning", "info"]
Profile = Literal["mif", "okf", "markdown"]
PolicyName = Literal["mif", "tiers", "access", "ai-memory"]
Curve = Literal["half-life", "natural"]
ConceptType = Literal["semantic", "episodic", "procedural"]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]
Duration = Annotated[str, Meta(pattern="^P")]
ReviewInterval = Annotated[str, Meta(description="A duration such as P180D or `6 months`, or `never`.")]


class ConfigTable(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """The base class of all tables. Keys are kebab-case, and an unknown key is an error."""


class HalfLives(ConfigTable, frozen=True):
    """The default half-life of each concept type, for concepts that decay but set no `halfLife`."""

    semantic: Duration = "P30D"
    episodic: Duration = "P7D"
    procedural: Duration = "P14D"


class Rates(ConfigTable, frozen=True):
    """The aging rate of each concept type under the tiers policy."""

    semantic: Rate = 0.25
    episodic: Rate = 1.0
    procedural: Rate = 0.10


class Tiers(ConfigTable, frozen=True):
    """The parameters of the tiers policy."""

    half_life: Duration = "P180D"
    max_uses: Count = 3
    long_term: Fraction = 0.40
    working: Fraction = 0.20
    budget: Count | None = None
    rates: Rates = Rates()
    namespace_rates: dict[str, Rate] = field(default_factory=dict)


class Access(ConfigTable, frozen=True):
    """The parameters of the access policy."""

    lambda_: Rate = field(default=0.01, name="lambda")
    sigma: Rate = 1.0
    mu: Rate = 0.001
    threshold: Fraction = 0.20
    types: tuple[ConceptType, ...] = ("semantic", "episodic", "procedural")


class AiMemory(Access, frozen=True):
    """The parameters of the ai-memory policy."""

    lambda_: Rate = field(default=0.02, name="lambda")
    sigma: Rate = 0.6
    mu: Rate = 0.04
    types: tuple[ConceptType, ...] = ("episodic",)


class Decay(ConfigTable, frozen=True):
    """The policy that computes strength, and its parameters."""

    policy: PolicyName = "mif"
    curve: Curve = "half-life"
    assume_decay: bool = False
    drift: Fraction = 0.2
    half_lives: HalfLives = HalfLives()
    tiers: Tiers = Tiers()
    access: Access = Access()
    ai_memory: AiMemory = AiMemory()


class Gc(ConfigTable, frozen=True):
    """The strength below which a concept is archived, and the grace period before a tombstone can be purged."""

    threshold: Fraction | None = None
    grace: Duration = "P180D"


class Compress(ConfigTable, frozen=True):
    """The thresholds that make a concept a compression candidate."""

    lines: Count = 100
    age: Duration = "P30D"
    strength: Fraction = 0.3


class Feedback(ConfigTable, frozen=True):
    """The step by which feedback changes salience, and the bounds of salience."""

    step: Rate = 0.25
    min: Rate = 0.25
    max: Rate = 2.0


class Reinforce(ConfigTable, frozen=True):
    """The maximum number of events in a concept's reinforcement history."""

    history: Count = 20


class Stale(ConfigTable, frozen=True):
    """The half-life of pages that declare none: by path pattern, where the last match wins, and for all others."""

    half_life: ReviewInterval | None = None
    paths: dict[str, ReviewInterval] = field(default_factory=dict)


class Links(ConfigTable, frozen=True):
    """The URL path of the bundle root on a published site, and globs of the link targets that are not checked."""

    base: str | None = None
    ignore: tuple[str, ...] = ()


class HouseSchema(ConfigTable, frozen=True):
    """A JSON Schema for the frontmatter of the concepts that match `paths` and `types`."""

    file: str
    paths: tuple[str, ...] = ()
    types: tuple[str, ...] = ()


class Config(ConfigTable, frozen=True):
    """The settings of mif-toolkit for one bundle."""

    exclude: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    allow_keys: tuple[str, ...] = ()
    profile: Profile = "mif"
    level: Literal[1, 2, 3] | None = None
    strict: bool = False
    baseline: str | None = None
    ontologies: tuple[str, ...] = ()
    strict_ontologies: bool = False
    severity: dict[str, Severity] = field(default_factory=dict)
    per_path_ignores: dict[str, tuple[str, ...]] = field(default_factory=dict)
    schemas: tuple[HouseSchema, ...] = ()
    links: Links = Links()
    decay: Decay = Decay()
    stale: Stale = Stale()
    gc: Gc = Gc()
    compress: Compress = Compress()
    feedback: Feedback = Feedback()
    reinforce: Reinforce = Reinforce()


def parse_config(raw: bytes | ReadFault, display_path: str) -> Config:
    """Parse the content of a `mif.toml`. Raise `UsageError`, naming `display_path`, if it is unreadable or invalid."""
    try:
        if isinstance(raw, ReadFault):
            raise raw
        settings = tomllib.loads(raw.decode("utf-8-sig"))
        _validate_setting(settings, Config, ())
        config = msgspec.convert(settings, Config)
    except (ReadFault, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{display_path}: {_format_validation_error(error)}") from None
    if config.feedback.min > config.feedback.max:
        raise UsageError(f"{display_path}: `feedback.min` exceeds `feedback.max`")
    if config.decay.tiers.working > config.decay.tiers.long_term:
        raise UsageError(f"{display_path}: `decay.tiers.working` exceeds `decay.tiers.long-term`")
    return config


def apply_overrides(table: Any, **options: Any) -> Any:
    """Return `table` updated with the `options` that are not None. Raise `UsageError` if one is invalid."""
    overrides = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    if not overrides:
        return table
    try:
        _validate_setting(overrides, type(table), ())
        return msgspec.convert(msgspec.to_builtins(table) | overrides, type(table))
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(_format_validation_error(error)) from None


def _format_validation_error(error: Exception) -> str:
    """Return the message of `error` without the `$.` that msgspec puts before a key path."""
    return str(error).replace("`$.", "`")


def _validate_setting(value: Any, expected_type: Any, key_path: KeyPath) -> None:
    """Raise `ValueError` for the errors that msgspec would miss or describe poorly. Leave the others to msgspec."""
    name = quote_key_path(key_path)
    origin = get_origin(expected_type)
    arguments = get_args(expected_type)
    if isinstance(expected_type, type) and issubclass(expected_type, ConfigTable) and isinstance(value, dict):
        _validate_table(value, expected_type, key_path)
    elif origin in (tuple, dict) and isinstance(value, list | dict):
        item_type = arguments[1] if origin is dict else arguments[0]
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            _validate_setting(item, item_type, (*key_path, key))
    elif origin is Literal and value not in arguments:
        raise ValueError(f"{name} must be {format_choices(arguments)}, not {format_code(value)}")
    elif expected_type == Duration and parse_duration(value) is None:
        raise ValueError(f"{name} must be a positive ISO 8601 duration such as P30D, not {format_code(value)}")
    elif expected_type in (ReviewInterval, ReviewInterval | None) and parse_informal_duration(value) is None:
        raise ValueError(f"{name} must be a duration such as P180D or `6 months`, or `never`, not {format_code(value)}")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number")


def _validate_table(table: dict[str, Any], table_type: type[ConfigTable], key_path: KeyPath) -> None:
    types_by_key = {setting.encode_name: setting.type for setting in msgspec.structs.fields(table_type)}
    for key, value in table.items():
        if key not in types_by_key:
            name = quote_key_path((*key_path, key))
            raise ValueError(f"unknown setting {name}{_suggest_setting(key, list(types_by_key))}")
        _validate_setting(value, types_by_key[key], (*key_path, key))


def _suggest_setting(key: str, valid_keys: list[str]) -> str:
    """Return a message suffix for the unknown `key`: its correct table, else a similar key, else all `valid_keys`."""
    top_level_settings = msgspec.structs.fields(Config)
    if any(setting.encode_name == key for setting in top_level_settings):
        return f"; did you mean {format_code(key)} at the top of the file?"
    for table in top_level_settings:
        if not isinstance(table.default, ConfigTable):
            continue
        if any(setting.encode_name == key for setting in msgspec.structs.fields(table.default)):
            return f"; did you mean {format_code(f'{table.encode_name}.{key}')}?"
    return format_suggestion(key, valid_keys) or f"; the valid keys are {format_choices(valid_keys, 'and')}"
