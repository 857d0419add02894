"""The requirements that MIF places on software. They are listed, but a bundle's files cannot prove them."""

from mif.audit.requirements.definition import SOFTWARE_NOTE, define_requirement

REQUIREMENTS = [
    define_requirement(
        "mif-software-formats",
        "2.1, 6, 14.2",
        "MUST",
        (
            "Software reads the markdown form and gives it precedence. A projection round-trips, is never named .md, "
            "and names the context by its URL without copying it."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-checks",
        "5.4.7, 7.2, 8.2, 10.8.6",
        "SHOULD",
        (
            "Software recognises the core entity and relationship types, validates citations, and detects trait "
            "conflicts on loading."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-ontology-checks",
        "4.3, 7.4, 10.8.7",
        "MUST",
        (
            "Software that checks ontologies reports each listed problem with its severity, accepts `latest`, "
            "terminates on a cycle, and fails if it found nothing to check."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-latest",
        "4.3",
        "SHOULD",
        "Software reports a `latest` that it cannot resolve, and records the resolved version in what it publishes.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-linked-bundles",
        "5.3.1, 18.4",
        "MUST",
        (
            "Software searches only the bundle and then its declared linked bundles, in order, and keeps a "
            "relationship whose URN does not resolve."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-linked-bundle-reports",
        "5.3.1, 18.4",
        "SHOULD",
        (
            "Software reports unresolved and ambiguous targets and unreadable linked bundles, reads no enclosing "
            "directory, uses the network only with consent, and trusts a linked concept no more than its bundle."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-weights",
        "8.2",
        "SHOULD",
        (
            "Software ranks by the declared `weight` times the `strength`, follows `symmetric`, and writes no inverse "
            "relationship."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-point-in-time",
        "8.5, 12.3",
        "SHOULD",
        "For a point in time, software omits relationships that do not hold and concepts that were withdrawn.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-namespace-roots",
        "10.2",
        "MUST",
        "Software treats a base type at the start of a namespace as equal with and without its underscore.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-ontology-export",
        "10.8.1, 10.8.9, 14.3",
        "MUST",
        (
            "An export names each key, attribute and relationship that it cannot carry and each missing ontology, and "
            "names no context for an incomplete chain."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-ontology-reports",
        "8.1.1, 8.2, 10.8.4, 10.8.7, 10.8.8",
        "SHOULD",
        (
            "Software reports conflicts, cycles, missing parents, and unusable names, fields, phrases and strategies "
            "in an ontology. A strategy visits each concept once."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-composition",
        "10.8.6, 10.8.8",
        "MUST",
        (
            "Software resolves trait fields by the specified precedence, ignores unusable phrases, and distinguishes "
            "the two directions of a phrase."
        ),
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-statements",
        "12.4",
        "SHOULD",
        "Software reports entries of `provenance.statements` that name nothing or repeat another entry.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-levels",
        "13.1",
        "MUST",
        "Software reads, keeps and writes the fields of the specification's level 1.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-declared-level",
        "13.2, 13.4",
        "SHOULD",
        "Software supports the fields of the specification's level 2, and declares its level.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-unknown-keys",
        "15",
        "MUST",
        "A converter preserves every MIF field and the body, and warns about each top-level key that it drops.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-exports",
        "18.1",
        "MUST",
        "Exports respect access controls.",
        manual_note=(
            "This applies to the software that exports the bundle. `mif export` excludes `_local` concepts and "
            "preserves file modes. It does not know the recipient, so it applies neither an agreement's `access` nor "
            "`default_visibility`."
        ),
    ),
    define_requirement(
        "mif-privacy",
        "18.1",
        "SHOULD",
        "Sensitive concepts are encrypted at rest, and namespaces are isolated.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-software-hashes",
        "18.2",
        "SHOULD",
        "Software computes content hashes, and on import verifies those that it can compute.",
        manual_note=SOFTWARE_NOTE,
    ),
    define_requirement(
        "mif-trust-on-import",
        "18.3",
        "SHOULD",
        "Imported concepts are marked as imported, and their trust level was not raised.",
        manual_note="This requires the source that they were imported from.",
    ),
]
