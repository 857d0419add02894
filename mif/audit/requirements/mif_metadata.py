"""The requirements of MIF from section 9 on: time, namespaces, ontologies, embeddings and provenance."""

from mif.audit.requirements.definition import define_requirement, select_schema_rules

REQUIREMENTS = [
    define_requirement(
        "mif-temporal",
        "9.1",
        "MUST",
        "`temporal` has only MIF keys, a valid `ttl`, and a validity window that ends after it starts.",
        rules=f"{select_schema_rules('temporal')} duration-invalid validity-reversed",
        features="temporal",
        interpretation=(
            "The schema accepts any string that starts with P as a duration. The audit follows the text, which "
            "specifies ISO 8601."
        ),
        is_fallback=True,
    ),
    define_requirement(
        "mif-times-in-order",
        "9.1",
        "SHOULD",
        "Recorded times are in the past, and `modified` follows `created`.",
        rules="timestamp-future modified-before-created",
    ),
    define_requirement(
        "mif-validity",
        "9.1",
        "MAY",
        "Concepts are within their validity window and their `ttl`.",
        rules="expired",
        features="temporal",
        is_fallback=True,
    ),
    define_requirement(
        "mif-decay",
        "9.2",
        "MUST",
        "`decay` names one of the four models, and one strength from 0 to 1.",
        rules=f"{select_schema_rules('temporal.decay')} strength-conflict duration-invalid@temporal.decay",
        features="decay",
    ),
    define_requirement(
        "mif-decay-complete",
        "9.2",
        "MAY",
        "Each decay model has the parameters that its formula uses.",
        rules="decay-incomplete",
        features="decay",
        interpretation=(
            "Section 9.2 computes no decay if the model's duration is missing, and ADR-008 has a default for each "
            "type. The audit follows ADR-008."
        ),
    ),
    define_requirement(
        "mif-tuning",
        "9.3",
        "SHOULD",
        "Half-lives suit the kind of knowledge and its use.",
        manual_note="This requires knowledge of how the bundle is used.",
    ),
    define_requirement(
        "mif-namespace",
        "10.1",
        "MUST",
        "A namespace is a path of plain segments.",
        rules=select_schema_rules("namespace"),
        features="namespace",
    ),
    define_requirement(
        "mif-prefixes",
        "10.2",
        "SHOULD",
        "Only reserved prefixes start with `_`, and a type's prefix agrees with `type`.",
        rules="namespace-reserved namespace-type-mismatch",
        features="namespace",
    ),
    define_requirement(
        "mif-prefix-underscore",
        "10.2",
        "SHOULD",
        "A base type at the start of a namespace is written with its underscore.",
        features="namespace",
        violating_feature="bare-namespace-root",
        violation_message="its `namespace` starts with a base type that has no underscore",
    ),
    define_requirement(
        "mif-local",
        "10.2",
        "MUST",
        "`_local` concepts are never synchronised or exported.",
        manual_note=(
            "This depends on where the bundle is copied. `mif export` and `mif convert --to okf` exclude them."
        ),
    ),
    define_requirement(
        "mif-shared",
        "10.4",
        "MUST",
        "An agreement in .mif/shared-agreements/ covers each `_shared` namespace.",
        rules="agreement-missing",
        features="shared",
        interpretation=(
            "Section 10.4 requires an agreement, and shows its file only in examples. A missing file is a warning."
        ),
    ),
    define_requirement(
        "mif-namespace-settings",
        "10.5",
        "SHOULD",
        "Namespace settings and shared agreements are valid.",
        rules="namespace-setting-invalid",
        features="NAMESPACES",
    ),
    define_requirement(
        "mif-provenance-required",
        "10.5",
        "MUST",
        "Concepts have `provenance` where their namespace requires it.",
        rules="provenance-missing",
        features="provenance-required",
    ),
    define_requirement(
        "mif-read-only",
        "10.5",
        "MUST",
        "Concepts in a read-only namespace are not changed.",
        features="read-only",
        manual_note="This can be verified only from the bundle's history. No command of this toolkit writes to them.",
    ),
    define_requirement(
        "mif-namespace-ttl",
        "10.7",
        "MAY",
        "Concepts are within the `ttl` that they inherit from their namespace.",
        rules="expired@namespace",
        features="inherited-ttl",
        interpretation=(
            "Section 10.5's `ttl` and section 10.7's `default_ttl` are both treated as defaults: a concept's own "
            "`ttl` takes precedence, then that of the nearest namespace."
        ),
    ),
    define_requirement(
        "mif-entity-fields",
        "7.6, 10.8.3",
        "MUST",
        (
            "`entity` has a `name` and the fields that its entity type requires, and the concept has the keys that "
            "its traits require."
        ),
        rules=f"entity-invalid {select_schema_rules('entity')}",
        features="entity ONTOLOGIES",
    ),
    define_requirement(
        "mif-entity-types",
        "10.8.3",
        "MUST",
        "Entity types exist in the ontology, and their base is the concept's `type`.",
        rules="entity-type-unknown entity-base-mismatch",
        features="entity ONTOLOGIES",
    ),
    define_requirement(
        "mif-strategies",
        "10.8.4",
        "SHOULD",
        "Discovery strategies have unique names, and name each defined type once.",
        rules="strategy-invalid",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-traits",
        "10.8.6",
        "MUST",
        "Traits exist, and those of one type do not define a field differently.",
        rules="trait-conflict trait-unknown",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-overrides",
        "10.8.6",
        "SHOULD",
        "Ontologies document the fields that they override intentionally.",
        features="ONTOLOGIES",
        manual_note="The author's intent requires manual review.",
    ),
    define_requirement(
        "mif-ontology-inheritance",
        "10.8.7",
        "MUST",
        "The relationships and namespaces that an ontology inherits do not conflict.",
        rules="relationship-conflict namespace-conflict",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-ontology-relationships",
        "8.1.1, 8.2, 10.8.8",
        "SHOULD",
        "The name, `symmetric`, `inverse` and phrases of each relationship definition are usable.",
        rules="relationship-name-unusable relationship-field-ignored phrase-unusable",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-phrases",
        "10.8.8",
        "MUST",
        "No phrase of a relationship consists only of articles and auxiliary verbs.",
        features="ONTOLOGIES",
        manual_note="Section 4.3 makes such a phrase a warning, which the row for relationship definitions reports.",
    ),
    define_requirement(
        "mif-embedding",
        "11.1",
        "MUST",
        "`embedding` describes a vector and does not contain one.",
        rules=select_schema_rules("embedding"),
        features="embedding",
    ),
    define_requirement(
        "mif-provenance",
        "12.3",
        "MUST",
        "Provenance uses MIF's source types and trust levels, and a confidence from 0 to 1.",
        rules=select_schema_rules("provenance"),
        features="provenance",
    ),
    define_requirement(
        "mif-revisions",
        "12.3",
        "SHOULD",
        "A concept that revises and replaces another one `supersedes` it.",
        features="revision",
        manual_note="Whether a concept with `wasRevisionOf` also replaces the earlier one requires manual review.",
    ),
    define_requirement(
        "mif-confidence",
        "12.1",
        "MAY",
        "Confidence is in the usual range for its source type.",
        rules="confidence-atypical",
        features="provenance",
    ),
    define_requirement(
        "mif-statements",
        "12.4",
        "MUST",
        "Each entry of `provenance.statements` names a different attribute or relationship of its concept.",
        rules="statement-invalid",
        features="provenance",
    ),
    define_requirement(
        "mif-hashes",
        "18.2",
        "MAY",
        "`extensions.hash` has the format of a digest of the algorithm that it names.",
        rules="content-hash-invalid",
        features="hash",
    ),
]
