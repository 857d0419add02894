"""The `Requirement` type, its sources, and the helpers with which the other modules define requirements."""

from typing import Literal

from msgspec import Struct

SOURCE_MIF = "MIF 1.9.0"
SOURCE_OKF_PINNED = "OKF 0.1, as MIF pins it"
SOURCE_DECAY_ADR = "ADR-008"
SOURCE_OKF_CURRENT = "OKF 0.3"
SOURCE_LEVELS = "The toolkit's levels"
SOURCE_BUNDLE_SETTINGS = "This bundle's own settings"

_SOURCES_BY_ID_PREFIX = {
    "mif": SOURCE_MIF,
    "okf01": SOURCE_OKF_PINNED,
    "adr008": SOURCE_DECAY_ADR,
    "okf": SOURCE_OKF_CURRENT,
    "house": SOURCE_BUNDLE_SETTINGS,
}
PARSE_ERROR_RULES = "encoding-invalid frontmatter-invalid key-duplicate limit-exceeded file-unreadable"
SOFTWARE_NOTE = "This applies to the software that processes the bundle, and cannot be verified from its files."

RequirementStrength = Literal["MUST", "SHOULD", "MAY"]


class Requirement(Struct):
    """One requirement of a specification, and how the audit checks it."""

    id: str
    source: str
    section: str
    strength: RequirementStrength
    text: str
    # Rule names. `rule@key` selects only the findings at or under that frontmatter key.
    rule_selectors: tuple[str, ...]
    # It applies to the concepts that use one of the lowercase features, or to all if there are no features.
    # Uppercase features are properties of the bundle, such as its configuration file.
    features: tuple[str, ...]
    # Why it cannot be checked automatically; empty if it can.
    manual_note: str
    # Which of the specification's contradictory statements the audit follows.
    interpretation: str
    # A MUST fails on errors. A strict MUST fails on any finding.
    is_strict: bool
    # A fallback skips a finding that another requirement of its source selects with a more specific key.
    is_fallback: bool
    # If set, the audit checks only that each concept has these keys.
    required_keys: tuple[str, ...]
    # If set, a concept that has this feature violates the requirement. No lint rule reports that.
    violating_feature: str
    # The message of a violation that is not a finding or a missing key.
    violation_message: str

    @property
    def rule_names(self) -> list[str]:
        """The distinct rule names in `rule_selectors`."""
        return list(dict.fromkeys(selector.partition("@")[0] for selector in self.rule_selectors))

    @property
    def concept_features(self) -> list[str]:
        """The features that are matched against `ConceptOverview.features`."""
        return [feature for feature in self.features if not feature.isupper()]

    @property
    def bundle_features(self) -> list[str]:
        """The features that the bundle must have for the requirement to apply."""
        return [feature for feature in self.features if feature.isupper()]


def define_requirement(
    requirement_id: str,
    section: str,
    strength: RequirementStrength,
    text: str,
    rules: str = "",
    features: str = "read",
    *,
    manual_note: str = "",
    interpretation: str = "",
    is_strict: bool = False,
    is_fallback: bool = False,
    required_keys: tuple[str, ...] = (),
    violating_feature: str = "",
    violation_message: str = "",
    source: str = "",
) -> Requirement:
    """Return a requirement. The prefix of `requirement_id` determines the default of `source`.

    `rules` and `features` are space-separated. The default feature, "read", matches every concept that was parsed.
    """
    return Requirement(
        id=requirement_id,
        source=source or _SOURCES_BY_ID_PREFIX[requirement_id.partition("-")[0]],
        section=section,
        strength=strength,
        text=text,
        rule_selectors=tuple(rules.split()),
        features=tuple(features.split()),
        manual_note=manual_note,
        interpretation=interpretation,
        is_strict=is_strict,
        is_fallback=is_fallback,
        required_keys=required_keys,
        violating_feature=violating_feature,
        violation_message=violation_message,
    )


def select_schema_rules(*keys: str) -> str:
    """Return the selectors for schema violations at or under `keys`."""
    return " ".join(f"{rule}@{key}" for key in keys for rule in ("field-invalid", "field-missing", "key-misspelled"))
