"""The requirements that no specification has: the toolkit's levels, and the bundle's own settings."""

from mif.audit.requirements.definition import SOURCE_LEVELS, define_requirement
from mif.spec.conformance import LEVEL_KEYS

LEVEL_REQUIREMENTS = [
    define_requirement(
        "mif-level-2",
        "level 2",
        "MAY",
        "Concepts have `namespace`, `modified` and `temporal`.",
        rules="level-unmet",
        features="",
        interpretation=(
            "The levels of MIF section 13 grade implementations. The toolkit's levels measure which keys a bundle "
            "uses, with the keys that mif-rs requires. An empty block counts as missing."
        ),
        required_keys=LEVEL_KEYS[2],
        source=SOURCE_LEVELS,
    ),
    define_requirement(
        "mif-level-3",
        "level 3",
        "MAY",
        "Concepts also have `provenance` and a `temporal.validFrom`.",
        rules="level-unmet",
        features="",
        required_keys=(*LEVEL_KEYS[2], *LEVEL_KEYS[3]),
        source=SOURCE_LEVELS,
    ),
    define_requirement(
        "mif-level-declared",
        ".mif/config.yaml",
        "SHOULD",
        "The bundle reaches the level that .mif/config.yaml declares.",
        rules="level-unmet",
        features="DECLARED",
        interpretation=(
            "MIF section 13.4 defines `conformance_level` for implementations. The audit reads it as the level that "
            "the bundle aims for."
        ),
        source=SOURCE_LEVELS,
    ),
]

SETTINGS_REQUIREMENTS = [
    define_requirement(
        "house-schemas",
        "mif.toml",
        "MUST",
        "Concepts conform to the house schemas.",
        rules="house-schema-violated",
        features="read HOUSE",
    ),
    define_requirement(
        "house-schema-scope",
        "mif.toml",
        "SHOULD",
        "Each house schema applies to at least one file.",
        rules="house-schema-unused",
        features="read HOUSE",
    ),
    define_requirement(
        "house-retention",
        "extensions.retention",
        "MUST",
        "`pinned` and `salience` have valid values.",
        rules="retention-invalid",
        features="retention",
    ),
    define_requirement(
        "house-archive",
        ".mif/archive",
        "SHOULD",
        "Archived and compressed concepts can be restored.",
        rules="tombstone-keys-missing archive-missing tombstone-edited",
        features="retention",
    ),
    define_requirement(
        "house-upkeep",
        "files",
        "SHOULD",
        "No file contains a merge conflict or a second frontmatter block.",
        rules="conflict-marker frontmatter-repeated",
    ),
    define_requirement(
        "house-references",
        "references",
        "MAY",
        "Citations are listed once and in the body too, and no concept depends on a superseded one.",
        rules="citation-redundant citation-drift target-superseded",
        features="citations relationships",
    ),
    define_requirement(
        "house-suppressions",
        "comments",
        "SHOULD",
        "Suppression comments name existing rules.",
        rules="suppression-invalid",
    ),
]
