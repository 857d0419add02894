"""The requirements of MIF sections 7 and 8: entities and relationships."""

from mif.audit.requirements.definition import define_requirement, select_schema_rules

REQUIREMENTS = [
    define_requirement(
        "mif-subtypes",
        "7.3.1, 10.8.7",
        "MUST",
        (
            "Ontologies are well-formed, and `extends` has no cycle; supertypes exist, form no cycle, and keep their "
            "required fields."
        ),
        rules="ontology-invalid",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-subtype-fields",
        "7.3.1",
        "SHOULD",
        "A subtype adds fields, and does not change the types of its supertype's fields.",
        features="ONTOLOGIES",
        manual_note=(
            "The specification leaves this to the ontology's author, and states that it is not machine-checked."
        ),
    ),
    define_requirement(
        "mif-endpoints",
        "10.8.8",
        "MUST",
        "Relationships connect the entity types that their ontology allows.",
        rules="relationship-endpoint-invalid",
        features="entity ONTOLOGIES",
    ),
    define_requirement(
        "mif-entity-claims",
        "7.4",
        "SHOULD",
        "Each entity is defined by one record or concept.",
        rules="entity-duplicate entity-record-invalid",
        features="ONTOLOGIES",
    ),
    define_requirement(
        "mif-entities",
        "7.5",
        "MUST",
        "Entity references have the `@type` and the entity URN that the schema requires.",
        rules=select_schema_rules("entities"),
        features="entities",
    ),
    define_requirement(
        "mif-entity-urns",
        "Appendix C",
        "MUST",
        "An entity's URN contains its type and its slug.",
        rules="entity-urn-malformed",
        features="entities",
        interpretation=(
            "Appendix C requires `urn:mif:entity:<type>:<slug>`, and the schema only its prefix. A URN that satisfies "
            "only the schema is a warning."
        ),
    ),
    define_requirement(
        "mif-attribute-names",
        "7.6",
        "SHOULD",
        "No ontology has an attribute named `id` or `type`.",
        features="ONTOLOGIES",
        manual_note="No rule checks this. The names matter only for RDF that is made without the ontology's context.",
    ),
    define_requirement(
        "mif-config",
        "8.1",
        "MUST",
        ".mif/config.yaml conforms to its schema.",
        rules="config-invalid",
        features="CONFIG",
    ),
    define_requirement(
        "mif-type-names",
        "8.1.1, 8.3, 8.5",
        "SHOULD",
        (
            "Declarations have the intended effect: names are PascalCase without consecutive capitals, prefixes "
            "expand in JSON-LD, and no property is named `validFrom` or `validUntil`."
        ),
        rules="declaration-suspect",
        features="CONFIG",
    ),
    define_requirement(
        "mif-forward-direction",
        "8.1.1, 8.2",
        "SHOULD",
        "Relationships are stored in their forward direction.",
        features="relationships",
        violating_feature="inverse-relationship",
        violation_message=(
            "it has the inverse of a core type, such as `superseded-by`; store the forward type in the target"
        ),
    ),
    define_requirement(
        "mif-relationship-window",
        "8.5",
        "SHOULD",
        "A relationship's `validUntil` is later than its `validFrom`.",
        rules="relationship-window-empty",
        features="relationships",
    ),
    define_requirement(
        "mif-relationship-sense",
        "8.2",
        "SHOULD",
        "Core types are spelled correctly, and derivation and supersession point from newer to older.",
        rules="relationship-misspelled relationship-redundant derivation-order supersession-cycle",
        features="relationships",
    ),
    define_requirement(
        "mif-custom-types",
        "8.3",
        "MUST",
        (
            "Relationship types are declared where the bundle or the ontology declares types, and their metadata "
            "matches the declaration."
        ),
        rules="relationship-undeclared relationship-metadata-invalid",
        features="relationships",
    ),
    define_requirement(
        "mif-relationships",
        "8.5",
        "MUST",
        "Each relationship has a kebab-case `type` and a `target`.",
        rules=select_schema_rules("relationships"),
        features="relationships",
    ),
]
