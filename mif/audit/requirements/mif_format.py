"""The requirements of MIF sections 2 to 6: files, keys, the mirror, citations and compression."""

from mif.audit.requirements.definition import PARSE_ERROR_RULES, define_requirement, select_schema_rules

REQUIREMENTS = [
    define_requirement(
        "mif-readable",
        "5.1",
        "MUST",
        "Each concept is UTF-8 markdown whose frontmatter is a YAML mapping.",
        rules=PARSE_ERROR_RULES,
        features="",
    ),
    define_requirement(
        "mif-frontmatter",
        "3.3",
        "MUST",
        "Every .md file except index.md and log.md is a concept, with frontmatter.",
        rules="frontmatter-missing",
        features="",
    ),
    define_requirement(
        "mif-extension",
        "3.1",
        "MUST",
        "Concept files have the extension .md and no other.",
        rules="extension-unread",
        features="",
    ),
    define_requirement(
        "mif-id", "4.1", "MUST", "Each concept has a UUID as its `id`.", rules="id-invalid field-missing@id"
    ),
    define_requirement("mif-id-unique", "4.1", "MUST", "No two concepts share an `id`.", rules="id-duplicate"),
    define_requirement(
        "mif-type",
        "4.2",
        "MUST",
        "`type` is semantic, episodic or procedural.",
        rules=select_schema_rules("type", "conceptType", "memoryType"),
    ),
    define_requirement(
        "mif-created", "4.1", "MUST", "Each concept has a `created` timestamp.", rules="field-missing@created"
    ),
    define_requirement("mif-content", "13.1", "MUST", "Each concept has a body.", rules="body-empty"),
    define_requirement(
        "mif-timestamps", "4.1", "MUST", "Timestamps are dates with a time and an offset.", rules="timestamp-invalid"
    ),
    define_requirement(
        "mif-schema",
        "5.2",
        "MUST",
        "All other fields conform to the schema.",
        rules="field-invalid field-missing key-misspelled",
        is_fallback=True,
    ),
    define_requirement(
        "mif-jsonld",
        "2.3",
        "MUST",
        "Each concept's projection is valid JSON-LD 1.1.",
        rules="jsonld-invalid json-invalid",
        features="expanded",
    ),
    define_requirement(
        "mif-lossless",
        "15",
        "MUST",
        "Frontmatter contains only keys that survive a JSON-LD round trip.",
        rules="key-unknown key-collision",
        interpretation=(
            "Section 15 requires a converter only to warn about an unknown top-level key, but the first check of "
            "section 13.5 rejects one. The audit follows section 15, so such a key is a warning."
        ),
    ),
    define_requirement(
        "mif-rdf-terms",
        "14.2",
        "MAY",
        "Data has terms in the context, so that RDF consumers keep it.",
        rules="jsonld-term-dropped",
    ),
    define_requirement(
        "mif-current-terms",
        "14.2",
        "SHOULD",
        "MIF 0.1's `memoryType` and wiki-links are no longer used.",
        rules="key-deprecated wiki-link",
    ),
    define_requirement(
        "mif-no-projections",
        "3.2",
        "SHOULD",
        "Derived .jsonld files are kept out of the bundle.",
        rules="projection-in-bundle",
    ),
    define_requirement(
        "mif-file-names",
        "3.2",
        "SHOULD",
        "File names are readable and describe the concept.",
        manual_note="File names require manual review.",
    ),
    define_requirement(
        "mif-directories",
        "3.3",
        "SHOULD",
        "Concepts are grouped in a directory for each type.",
        manual_note=(
            "The same section allows directories to be nested freely and to differ from namespaces, so no layout is a "
            "violation."
        ),
    ),
    define_requirement(
        "mif-recommended-keys",
        "4.1",
        "SHOULD",
        "Concepts have `modified`, `namespace` and `title`.",
        required_keys=("modified", "namespace", "title"),
    ),
    define_requirement(
        "mif-ontology",
        "4.1",
        "SHOULD",
        "In a bundle that uses ontologies, concepts name their `ontology`.",
        required_keys=("ontology",),
        interpretation=(
            "Section 4.1 recommends the key, and section 4.3 says MAY. The audit recommends it only if a concept of "
            "the bundle has it or an ontology is loaded."
        ),
        features="read ONTOLOGY_USE",
    ),
    define_requirement(
        "mif-title-and-tags", "4.1", "MAY", "Concepts have a `title` and `tags`.", required_keys=("title", "tags")
    ),
    define_requirement(
        "mif-ontology-reference",
        "4.3",
        "MUST",
        "`ontology.id` is the id of the ontology that it refers to.",
        rules=f"ontology-unknown {select_schema_rules('ontology')}",
        features="ontology ONTOLOGIES",
    ),
    define_requirement(
        "mif-ontology-version",
        "4.3",
        "MUST",
        "`ontology.version` is the version of the loaded ontology, or `latest`.",
        rules="ontology-version-differs",
        features="ontology ONTOLOGIES",
    ),
    define_requirement(
        "mif-ontology-use",
        "4.3",
        "SHOULD",
        (
            "Concepts use the namespaces, attributes and metadata keys that their ontology declares, and existing "
            "targets."
        ),
        rules="namespace-undeclared attribute-undeclared relationship-metadata-undeclared target-missing",
        features="ontology ONTOLOGIES",
    ),
    define_requirement(
        "mif-no-category",
        "4.4",
        "SHOULD",
        "Categories are expressed by `type` and `namespace`, not by a separate field.",
        rules="key-unknown@category key-unknown@memoryCategory",
    ),
    define_requirement(
        "mif-properties",
        "4.5",
        "MUST",
        "Each value in `properties` is a string, a number, a boolean or null.",
        rules=select_schema_rules("properties"),
        features="properties",
    ),
    define_requirement(
        "mif-documents",
        "4.5",
        "MUST",
        "Document references have an `@type`, and a `url` or an `id`.",
        rules=select_schema_rules("documents"),
        features="documents",
    ),
    define_requirement(
        "mif-document-ids",
        "4.5",
        "SHOULD",
        "A document's `id` is an absolute identifier, such as a URN.",
        features="documents",
        violating_feature="relative-document-id",
        violation_message="the `id` of a document has no URI scheme",
    ),
    define_requirement(
        "mif-document-hashes",
        "4.5",
        "SHOULD",
        "A document's `hash` is a digest of its algorithm.",
        rules="document-hash-invalid",
        features="documents",
    ),
    define_requirement(
        "mif-document-hash-case",
        "4.5",
        "SHOULD",
        "A document's digest is in lower case.",
        features="documents",
        violating_feature="uppercase-document-hash",
        violation_message="the `hash` of a document has capital letters",
    ),
    define_requirement(
        "mif-mirror",
        "5.3",
        "MUST",
        "Each relationship is mirrored by a link in the body, and vice versa.",
        rules="relationship-unmirrored",
        features="relationships relationships-section",
    ),
    define_requirement(
        "mif-mirror-form",
        "5.3",
        "SHOULD",
        "Each mirror is one line of the form `- type [text](target)`.",
        rules="mirror-irregular",
        features="relationships",
    ),
    define_requirement(
        "mif-target-path",
        "5.3",
        "SHOULD",
        "A target in the same bundle is referenced by its path.",
        rules="target-not-path",
        features="relationships",
    ),
    define_requirement(
        "mif-path-characters",
        "5.3",
        "SHOULD",
        "Concept paths contain no spaces or brackets.",
        violating_feature="unlinkable-path",
        violation_message="its path has a space or a bracket; `mif mv` renames it and updates the references",
    ),
    define_requirement(
        "mif-target-elsewhere",
        "5.3.1",
        "MAY",
        "URN targets resolve to concepts in this bundle or in a linked bundle.",
        rules="target-elsewhere",
        features="relationships",
    ),
    define_requirement(
        "mif-linked-bundles",
        "5.3.1",
        "SHOULD",
        "Each linked bundle can be read, and a target's id is in only one of them.",
        rules="linked-bundle-unread target-ambiguous",
        features="CONFIG",
    ),
    define_requirement(
        "mif-citations",
        "5.4.2, 5.4.7",
        "MUST",
        "Citations have a type, role, title and URL, and each of their fields is well-formed.",
        rules=select_schema_rules("citations"),
        features="citations",
    ),
    define_requirement(
        "mif-citations-section",
        "5.4.5",
        "MUST",
        "Every entry of a Citations section is also in the frontmatter.",
        rules="citation-unlisted",
        features="citations-section",
    ),
    define_requirement(
        "mif-citation-notes",
        "5.4.7",
        "SHOULD",
        "A citation's `author` is text or entity references, and a long annotation is in the body.",
        features="citations",
        manual_note=(
            "The schema makes the form of `author` and the length of `note` mandatory, so the row for citations "
            "checks both. What belongs in the body requires manual review."
        ),
    ),
    define_requirement(
        "mif-summary",
        "5.6.4",
        "MUST",
        "`summary` has at most 500 characters, and `compressedAt` is a timestamp.",
        rules=f"{select_schema_rules('summary')} timestamp-invalid@compressedAt",
        features="summary compressedAt",
    ),
    define_requirement(
        "mif-compressed",
        "5.6.3",
        "SHOULD",
        "A compressed concept has a summary.",
        rules="compression-incomplete",
        features="compressedAt",
    ),
    define_requirement(
        "mif-compressed-body",
        "5.6.3",
        "SHOULD",
        "A compressed concept's body is its summary.",
        features="compressedAt",
        manual_note=(
            "Distinguishing a summary from the full text requires manual review. `mif compress` replaces the body."
        ),
    ),
    define_requirement(
        "mif-compressed-original",
        "5.6.3",
        "SHOULD",
        "The original text of a compressed concept is kept.",
        features="compressedAt",
        manual_note=(
            "Each tool chooses where to keep it. `mif compress` uses the archive, which the row for .mif/archive "
            "checks."
        ),
    ),
    define_requirement(
        "mif-compression",
        "5.6.2",
        "MAY",
        "Long concepts that are old or weak are compressed.",
        rules="compression-candidate",
    ),
    define_requirement(
        "mif-urn",
        "6.1",
        "MUST",
        "A `urn:mif:` reference to a concept contains its UUID.",
        rules="urn-invalid",
        features="relationships provenance links",
    ),
]
