"""The requirements of OKF 0.1, which MIF pins, and of the current OKF, which does not affect MIF conformance."""

from mif.audit.requirements.definition import PARSE_ERROR_RULES, SOFTWARE_NOTE, define_requirement

PINNED_REQUIREMENTS = [
    define_requirement(
        "okf01-shape",
        "1.1",
        "MUST",
        "The bundle is a tree of markdown files with frontmatter.",
        rules=f"{PARSE_ERROR_RULES} frontmatter-missing",
        features="",
    ),
    define_requirement(
        "okf01-type",
        "1.2",
        "MUST",
        "Every concept has a `type`.",
        rules="field-missing@type field-missing@conceptType field-missing@memoryType",
    ),
    define_requirement(
        "okf01-reserved",
        "1.3",
        "MUST",
        "No concept is named index.md or log.md.",
        rules="reserved-file-invalid@id",
        features="RESERVED",
        is_strict=True,
    ),
    define_requirement(
        "okf01-identity",
        "1.4",
        "SHOULD",
        "A concept's path identifies it, on any file system.",
        rules="path-case-collision",
    ),
    define_requirement(
        "okf01-graph",
        "1.5",
        "MUST",
        "Every edge is a markdown link that is visible to OKF consumers.",
        rules="relationship-unmirrored@relationships",
        features="relationships",
    ),
    define_requirement(
        "okf01-links",
        "1.6",
        "MAY",
        "Links resolve. Broken links are tolerated.",
        rules="link-broken",
        features="links relationships",
    ),
]

CURRENT_REQUIREMENTS = [
    define_requirement(
        "okf-frontmatter",
        "11.1",
        "MUST",
        "Every frontmatter block is a YAML 1.2 mapping without duplicate keys.",
        rules=PARSE_ERROR_RULES,
        features="",
        interpretation=(
            "Section 4 only discourages custom YAML tags, and lets consumers reject duplicate keys. The toolkit reads "
            "neither, so both fail."
        ),
    ),
    define_requirement(
        "okf-reserved",
        "11.1",
        "MUST",
        "index.md and log.md have the structure of sections 8 and 9.",
        rules="reserved-file-invalid",
        features="RESERVED",
        is_strict=True,
        interpretation=(
            "Frontmatter in log.md fails only if the root index declares OKF 0.3 or later, because earlier versions "
            "did not forbid it."
        ),
    ),
    define_requirement(
        "okf-concepts",
        "3.2",
        "SHOULD",
        "Each markdown file that is meant as a concept has frontmatter with a `type`.",
        rules="frontmatter-missing",
        features="",
    ),
    define_requirement(
        "okf-inside",
        "3.2",
        "SHOULD",
        "Symlink and link targets are under the bundle root.",
        rules="symlink-unfollowed link-outside-bundle",
    ),
    define_requirement("okf-whole", "4", "SHOULD", "No value is truncated by a YAML comment.", rules="value-cut"),
    define_requirement(
        "okf-anchors",
        "6.1",
        "MAY",
        "Links are well formed, and their fragments exist.",
        rules="anchor-broken link-malformed link-undefined",
    ),
    define_requirement(
        "okf-links",
        "6.1",
        "MAY",
        "Links resolve. Broken links are tolerated.",
        rules="link-broken",
        features="links relationships",
    ),
    define_requirement(
        "okf-footnotes", "5.1", "SHOULD", "Each footnote has a definition or a source.", rules="footnote-undefined"
    ),
    define_requirement(
        "okf-index",
        "8",
        "MAY",
        "An index lists the concepts of its directory.",
        rules="index-incomplete",
        features="RESERVED",
    ),
    define_requirement(
        "okf-quoting", "4", "SHOULD", "Text that looks like a number or a boolean is quoted.", rules="yaml-ambiguous"
    ),
    define_requirement(
        "okf-fields",
        "5",
        "SHOULD",
        "Keys that OKF defines have the types and values that it specifies.",
        rules="okf-field-invalid",
    ),
    define_requirement(
        "okf-timestamps",
        "5",
        "SHOULD",
        "Each timestamp is a date, or an RFC 3339 time with an offset.",
        rules=(
            "timestamp-invalid@generated timestamp-invalid@verified timestamp-invalid@stale_after "
            "timestamp-invalid@sources timestamp-invalid@usage_window timestamp-invalid@timestamp"
        ),
        features="read OKF",
    ),
    define_requirement(
        "okf-event-times",
        "5",
        "SHOULD",
        "`generated.at` and `verified[].at` have a time as well as a date.",
        features="okf-events",
        violating_feature="date-only-event",
        violation_message="the `at` of `generated` or `verified` has no time, so events of one day cannot be ordered",
    ),
    define_requirement(
        "okf-stale",
        "5.5",
        "MAY",
        "Concepts have not reached their `stale_after`.",
        rules="expired@stale_after",
        features="read OKF",
    ),
    define_requirement(
        "okf-actors",
        "7",
        "MUST",
        "Content that a person wrote or confirmed has a `human:` actor.",
        features="okf-events",
        manual_note="Who wrote or confirmed a concept cannot be verified from its file.",
    ),
    define_requirement("okf-case", "6", "SHOULD", "No two paths differ only by case.", rules="path-case-collision"),
    define_requirement(
        "okf-computations",
        "10.2, 10.3",
        "SHOULD",
        "An Attested Computation has a runtime and exactly one computation.",
        rules="computation-incomplete",
        features="computation",
    ),
    define_requirement(
        "okf-current-forms",
        "12.1",
        "SHOULD",
        "A bundle that declares OKF 0.3 has no `timestamp` key or citations list of OKF 0.1.",
        rules="okf-outdated",
        features="read OKF",
    ),
    define_requirement(
        "okf-version",
        "8.1",
        "SHOULD",
        "The root index.md declares `okf_version`.",
        features="OKF",
        violation_message="there is no `okf_version`, so consumers cannot tell the bundle's root or version",
    ),
    define_requirement(
        "okf-producers",
        "4, 4.1, 4.2, 8.1",
        "SHOULD",
        (
            "Producers name their own keys `x-<producer>-<name>`, use no other markdown extensions than tables and "
            "footnotes, and do not reformat unchanged values."
        ),
        manual_note="This depends on the producer's intent and on the bundle's history.",
    ),
    define_requirement(
        "okf-software",
        "4.1, 8.1, 11.2",
        "MUST",
        "Software keeps unknown keys and the root index's frontmatter, and follows the consumer rules.",
        manual_note=SOFTWARE_NOTE,
    ),
]
