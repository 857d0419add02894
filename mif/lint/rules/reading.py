"""Rules for files that cannot be read or parsed, or that different parsers interpret differently."""

from collections.abc import Iterator

from mif.lint.context import FileContext
from mif.lint.registry import (
    RULES,
    TRIGGER_COMPLEX_YAML,
    TRIGGER_HASH_IN_YAML,
    TRIGGER_READ_ERROR,
    TRIGGER_SECOND_FRONTMATTER,
    TRIGGER_SUPPRESSION_COMMENTS,
    TRIGGER_TEXT,
    Fix,
    Problem,
    RuleTraits,
    Symlink,
    VerbatimFile,
    build_set_fix,
    register_check,
    register_rule,
)
from mif.lint.settings import LintSettings
from mif.lint.suppression import parse_suppressions
from mif.messages import describe_type, format_code, format_suggestion
from mif.model.concept import find_second_frontmatter
from mif.model.vocabulary import is_markdown_file
from mif.syntax.malformed_markup import find_conflict_markers
from mif.syntax.source import SourceFile, find_ambiguous_scalars
from mif.system.walk import IGNORE_UNREADABLE_RULE
lazy from mif.edit.repair import add_missing_quotes, repair_truncated_values
lazy from mif.model.truncated_values import find_truncated_values
lazy from mif.syntax.yaml_emitter import emit_scalar


@register_rule(
    "file-unreadable",
    "error",
    okf_severity="error",
    spec="3.3",
    triggers=TRIGGER_READ_ERROR,
    bad={"caf\udce9.md": "", "other.md": ""},
    good={"café.md": ""},
)
def check_file_unreadable(file: FileContext) -> Iterator[Problem]:
    """A file or directory cannot be read, is not a regular file, or has a name that is not UTF-8.

    Its content is not checked, so the bundle cannot pass.
    """
    return _report_read_error(file.concept, "file-unreadable")


@register_check("file-unreadable", scope="bundle")
def check_directory_unreadable(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """Report the directories, ignore files and other entries that the directory walk could not read."""
    return _report_walk_errors(settings, "file-unreadable", IGNORE_UNREADABLE_RULE)


@register_rule(
    "symlink-unfollowed",
    "warning",
    okf_severity="warning",
    spec="OKF 3.2",
    scope="bundle",
    bad={"a.md": "", "shared.md": Symlink("../elsewhere.md")},
    good={"a.md": "", "same.md": Symlink("a.md")},
)
def check_symlink_unfollowed(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A symlink points outside the bundle, forms a loop or is dangling.

    Consumers read only files under the bundle root, so its target is not part of the bundle.
    """
    return _report_walk_errors(settings, "symlink-unfollowed")


@register_rule(
    "encoding-invalid",
    "error",
    okf_severity="error",
    spec="OKF 4",
    triggers=TRIGGER_READ_ERROR,
    bad={"concept.md": b"---\ntitle: Caf\xe9\n---\n"},
    good="title: Café",
)
def check_encoding_invalid(file: FileContext) -> Iterator[Problem]:
    """The file is not UTF-8.

    Other encodings cannot be detected reliably, so the file is not parsed. A BOM and CRLF line endings are allowed.
    """
    return _report_read_error(file.concept, "encoding-invalid")


@register_rule(
    "limit-exceeded",
    "error",
    okf_severity="error",
    spec="18",
    triggers=TRIGGER_READ_ERROR,
    bad="extensions:\n  x: " + "[" * 65 + "]" * 65,
    good="extensions:\n  x: [[1]]",
)
def check_limit_exceeded(file: FileContext) -> Iterator[Problem]:
    """The file exceeds 16 MiB, or its frontmatter exceeds 1 MiB, 64 nesting levels or 100,000 values.

    Values are counted with aliases expanded, and the expanded text must also fit in 16 MiB. Larger input can exhaust
    the memory or the stack of YAML parsers.
    """
    return _report_read_error(file.concept, "limit-exceeded")


@register_rule(
    "frontmatter-missing",
    "error",
    okf_severity="warning",
    spec="3.3",
    triggers=TRIGGER_READ_ERROR,
    profile="mif",
    bad={"README.md": VerbatimFile("# About this bundle")},
    good={"index.md": VerbatimFile("# About this bundle"), "a.md": ""},
)
def check_frontmatter_missing(file: FileContext) -> Iterator[Problem]:
    """A markdown file does not start with frontmatter.

    Under MIF every `.md` file except `index.md` and `log.md` is a concept. Under OKF a file without frontmatter or
    without a `type` is skipped; it is an error only if the bundle declares OKF 0.1. Under the markdown profile,
    only misplaced frontmatter is reported.
    """
    return _report_read_error(file.concept, "frontmatter-missing")


@register_check("frontmatter-missing", triggers=TRIGGER_READ_ERROR, profile="markdown")
def check_frontmatter_misplaced(file: FileContext) -> Iterator[Problem]:
    """Report YAML frontmatter that site generators would show as text. Some of them read TOML, so that is valid."""
    if not file.concept.text.startswith(("+++", "---toml")):
        yield from _report_read_error(file.concept, "frontmatter-missing")


@register_rule(
    "frontmatter-invalid",
    "error",
    okf_severity="error",
    spec="5.1",
    triggers=TRIGGER_READ_ERROR,
    bad="title: Setup: part one",
    good='title: "Setup: part one"',
    fixes=(
        "unsafe: quotes a value that contains a colon or starts with a quote or `**`, and a key that is not a string"
    ),
)
def check_frontmatter_invalid(file: FileContext) -> Iterator[Problem]:
    """The frontmatter is not a YAML 1.2 mapping with JSON-compatible keys and values.

    No other rule can run on the file until this is fixed.
    """
    if file.fault and file.fault.rule == "frontmatter-invalid":
        fix = Fix(is_safe=False, repair=add_missing_quotes) if add_missing_quotes(file.concept) else None
        yield Problem.from_read_error(file.fault, fix)


@register_rule(
    "key-duplicate",
    "error",
    okf_severity="error",
    spec="OKF 4",
    triggers=TRIGGER_READ_ERROR,
    bad="title: One\ntitle: Two",
    good="title: One",
)
def check_key_duplicate(file: FileContext) -> Iterator[Problem]:
    """A mapping contains the same key twice.

    Some parsers keep the first value, some keep the last, and some reject the file.
    """
    return _report_read_error(file.concept, "key-duplicate")


@register_rule(
    "json-invalid",
    "error",
    spec="2.3",
    triggers=TRIGGER_READ_ERROR,
    bad={"a.jsonld": '{"@id": }'},
    good={"a.md": ""},
)
def check_json_invalid(file: FileContext) -> Iterator[Problem]:
    """A `.jsonld` or `.corpus.json` file is not a JSON object.

    Export it again from the markdown, which is the source of truth.
    """
    return _report_read_error(file.concept, "json-invalid")


@register_rule(
    "yaml-ambiguous",
    "info",
    okf_severity="info",
    spec="OKF 4",
    triggers=TRIGGER_COMPLEX_YAML,
    bad="tags: [no, se]",
    good="tags: ['no', se]",
    fixes="unsafe: quotes a string, or rewrites a number in an unambiguous notation",
)
def check_yaml_ambiguous(file: FileContext) -> Iterator[Problem]:
    """An unquoted value is parsed differently in YAML 1.2 and YAML 1.1.

    The format specifies 1.2, but MIF's reference scripts and many other tools use 1.1, where `no` is false, `1:30` is
    90, `010` is 8 and `1e3` is a string.
    """
    for key in file.concept.tree.merge_keys:
        yield Problem(range(key.start, key.end), "`<<` merges only in YAML 1.1; other parsers read it as a plain key")
    key_paths_by_node = None  # Built on first use, because most files have no ambiguous scalar.
    for text, node, yaml_1_1_description in find_ambiguous_scalars(file.concept):
        if key_paths_by_node is None:
            key_paths_by_node = dict(file.concept.tree.root.iter_nodes())
        message = (
            f"{format_code(text)} is {describe_type(node.value)} here, but {yaml_1_1_description} to YAML 1.1 "
            f"readers; write {format_code(emit_scalar(node.value))}"
        )
        # The fix is unsafe because only the author knows which interpretation was intended.
        fix = build_set_fix(key_paths_by_node[node], node.value, safe=False) if node in key_paths_by_node else None
        yield Problem(range(node.start, node.end), message, fix)


@register_rule(
    "suppression-invalid",
    "warning",
    okf_severity="warning",
    spec="",
    triggers=TRIGGER_SUPPRESSION_COMMENTS,
    bad="title: no  # mif: ignore[yaml-ambigous]",
    good="title: no  # mif: ignore[yaml-ambiguous]",
    traits=RuleTraits(is_markdown_only=True),
)
def check_suppression_invalid(file: FileContext) -> Iterator[Problem]:
    """A suppression comment names a rule that does not exist, so it suppresses nothing."""
    for suppression in parse_suppressions(file.concept):
        for rule_name in suppression.rules:
            if rule_name not in RULES:
                message = f"there is no rule {format_code(rule_name)}{format_suggestion(rule_name, RULES)}"
                yield Problem(suppression.comment_span, message)


@register_rule(
    "value-cut",
    "warning",
    okf_severity="warning",
    spec="OKF 4",
    triggers=TRIGGER_HASH_IN_YAML,
    bad="title: Ticket #41 moved",
    good='title: "Ticket #41 moved"  # A comment has a space after its sign.',
    fixes="unsafe: quotes the whole value",
)
def check_value_truncated(file: FileContext) -> Iterator[Problem]:
    """A title, summary, description or tag is truncated at a ` #` that was intended as text.

    In YAML a space followed by `#` starts a comment, so every parser drops the rest of the line.
    """
    for truncation in find_truncated_values(file.concept):
        comment = file.concept.text[truncation.hash_offset : truncation.end]
        message = f"YAML reads {format_code(comment)} as a comment; put the whole value in quotes"
        fix = Fix(is_safe=False, repair=repair_truncated_values)
        yield Problem(range(truncation.hash_offset, truncation.end), message, fix)


@register_rule(
    "frontmatter-repeated",
    "warning",
    okf_severity="warning",
    spec="5.1",
    triggers=TRIGGER_SECOND_FRONTMATTER,
    bad="---\n---\ntitle: Again\n---\n\nText.",
    good="title: Again",
)
def check_frontmatter_repeated(file: FileContext) -> Iterator[Problem]:
    """The body starts with a second frontmatter block, usually because a tool or a template prepended its own.

    Every parser treats the second block as body text.
    """
    span = find_second_frontmatter(file.body)
    if span:
        message = "a second frontmatter block starts here; merge its keys into the first"
        yield Problem(file.to_file_span(range(*span)), message)


@register_rule(
    "conflict-marker",
    "warning",
    okf_severity="warning",
    spec="",
    triggers=TRIGGER_TEXT,
    bad="---\n<<<<<<< HEAD\nOurs.\n=======\nTheirs.\n>>>>>>> topic",
    good="---\nOurs and theirs.",
)
def check_conflict_marker(file: FileContext) -> Iterator[Problem]:
    """The body contains a merge conflict marker outside code."""
    if "<<<<<<<" in file.body or ">>>>>>>" in file.body:
        for span in find_conflict_markers(file.body):
            message = "a merge conflict is not resolved; keep one side, and remove the markers"
            yield Problem(file.to_file_span(range(*span)), message)


@register_rule(
    "extension-unread",
    "warning",
    okf_severity="warning",
    spec="3.3",
    scope="bundle",
    bad={"a.md": "", "b.markdown": "---\ntype: semantic\n---\nText."},
    good={"a.md": "", "b.md": ""},
)
def check_extension_unread(settings: LintSettings) -> Iterator[tuple[SourceFile, Problem]]:
    """A `.MD`, `.markdown` or `.mdx` file has frontmatter.

    Only `.md` files are concepts, so no MIF or OKF tool reads it.
    """
    for path in filter(is_markdown_file, settings.tree.file_list.assets):
        source = settings.tree.read_concept(path)
        if source.body_start:
            message = "only `.md` files are read as concepts; rename this one, or exclude it in mif.toml"
            yield source, Problem((), message)


def _report_read_error(source: SourceFile, rule_name: str) -> Iterator[Problem]:
    """Yield the read error of `source`, if it has one that is reported under `rule_name`."""
    if source.fault and source.fault.rule == rule_name:
        yield Problem.from_read_error(source.fault)


def _report_walk_errors(settings: LintSettings, *rule_names: str) -> Iterator[tuple[SourceFile, Problem]]:
    """Yield the errors of the directory walk that are reported under one of `rule_names`."""
    for path, error in settings.tree.file_list.errors:
        if error.rule in rule_names:
            yield SourceFile(path, error), Problem(range(0), error.message)
