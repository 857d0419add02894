"""The requirements of ADR-008, MIF's decision record on decay."""

from mif.audit.requirements.definition import SOFTWARE_NOTE, define_requirement, select_schema_rules

REQUIREMENTS = [
    define_requirement(
        "adr008-model",
        "Decay Types",
        "MUST",
        "A decay block has a known model and an ISO 8601 half-life.",
        rules=f"{select_schema_rules('temporal.decay')} duration-invalid@temporal.decay",
        features="decay",
    ),
    define_requirement(
        "adr008-reinforcement",
        "Reinforcement",
        "MUST",
        "Usage is recorded under the keys that MIF defines.",
        rules="key-misspelled@temporal",
        features="temporal",
        interpretation=(
            "The ADR's example uses snake_case, which the schema rejects. The audit follows the schema's camelCase."
        ),
    ),
    define_requirement(
        "adr008-strength",
        "Decay Calculation",
        "SHOULD",
        "A stored strength is close to the computed strength.",
        rules="strength-drift",
        features="decay",
        interpretation="{curve}",
    ),
    define_requirement(
        "adr008-gc",
        "Garbage Collection Threshold",
        "MAY",
        "Concepts that are weak or past their `ttl` are archived.",
        rules="gc-candidate",
        interpretation="Only ADR-008 has a GC threshold; the specification has none. {threshold}",
    ),
    define_requirement(
        "adr008-consent",
        "Garbage Collection Threshold",
        "MUST",
        "Nothing is deleted without the user's consent.",
        manual_note=SOFTWARE_NOTE,
    ),
]
