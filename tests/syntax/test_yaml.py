"""Tests for loading and emitting YAML, and for the agreement of the fast and the full parser."""

import json
import random
from itertools import product

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mif import Concept
from mif.model.fingerprint import is_json_equal
from mif.syntax.data import get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.yaml_emitter import emit_document
from mif.syntax.yaml_loader import load_yaml
from mif.syntax.yaml_tree import YamlTree, get_yaml_1_1_type
from tests.support import iter_key_paths, make_concept, mapping_strategy


def parse_frontmatter(frontmatter):
    return Concept("a.md", f"---\n{frontmatter}\n---\nText.\n".encode())


@pytest.mark.parametrize(
    ("source_text", "value"),
    [
        ("no", "no"),
        ("on", "on"),
        ("True", True),
        ("~", None),
        ("2026-02-30", "2026-02-30"),
        ("1:30", "1:30"),
        ("1_000", "1_000"),
        ("0b11", "0b11"),
        ("017", 17),
        ("0o17", 15),
        ("0x1F", 31),
        ("1e-05", 0.00001),
        ("!!str 1", "1"),
        ("!!float 1", 1.0),
        ('"\\ud83d\\ude00"', "😀"),
        ("x\u2028y", "x\u2028y"),
        ("\tb", "b"),
        ("[\nb,\nc\n]", ["b", "c"]),
        ("|\n  one\n  ---\n  two", "one\n---\ntwo\n"),
        ("{<<: {b: 1, c: 1}, c: 2}", {"b": 1, "c": 2}),
    ],
)
def test_load_follows_core_schema(source_text, value):
    assert is_json_equal(parse_frontmatter(f"a: {source_text}").data, {"a": value})


@pytest.mark.parametrize(
    ("frontmatter", "rule", "line", "expected_text"),
    [
        ("a: 1\nb: .nan", "frontmatter-invalid", 3, "JSON"),
        ("a: 1e999", "frontmatter-invalid", 2, "JSON"),
        ("a:\n  404: x", "frontmatter-invalid", 3, "quote it"),
        ("a: {{ name }}", "frontmatter-invalid", 2, "quote"),
        ("a: !!binary aGk=", "frontmatter-invalid", 2, "tag"),
        ("a: &x [*x]", "frontmatter-invalid", 2, "anchor"),
        ("a: x\x00y\nb: 1", "frontmatter-invalid", 2, "U+0000"),
        ("a: 1\n...\nb: 2", "frontmatter-invalid", 3, "`...`"),
        ("a:\n\t- b", "frontmatter-invalid", 3, "tab"),
        ("a: one: two", "frontmatter-invalid", 2, "quotes"),
        ('a: "open\nb: 1', "frontmatter-invalid", 2, "never closed"),
        ("a: [x, y\nb: 1", "frontmatter-invalid", 2, "bracket"),
        ('a: "C:\\docs"', "frontmatter-invalid", 2, "backslash"),
        ("a: 1\n@id: x", "frontmatter-invalid", 3, "`@`"),
        ("a: 1\n<<<<<<< HEAD\nb: 2\n=======", "frontmatter-invalid", 3, "merge conflict"),
        ("a:\n  b: 1\n  'b': 2", "key-duplicate", 4, "twice"),
        ("a: " + "[" * 64 + "]" * 64, "limit-exceeded", 2, "64 deep"),
        ("a:\n  " + "- " * 50_000 + "x", "limit-exceeded", 3, "64 deep"),
        ("a:\n  " + "? " * 50_000 + "x", "limit-exceeded", 3, "64 deep"),
        ("a: [" + "x," * 100_000 + "]", "limit-exceeded", 2, "100,000"),
        (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 200}]", "limit-exceeded", 3, "aliases expanded"),
        ("a: " + "x" * (1 << 20), "limit-exceeded", 1, "1 MiB"),
    ],
    ids=lambda value: str(value)[:20].replace("\x00", ""),
)
def test_invalid_yaml_reports_rule_line_and_cause(frontmatter, rule, line, expected_text):
    concept = parse_frontmatter(frontmatter)
    assert (concept.fault.rule, concept.get_position(concept.fault.start)[0]) == (rule, line)
    assert expected_text in concept.fault.message


def test_nesting_at_depth_limit_is_accepted():
    assert parse_frontmatter("a: " + "[" * 63 + "]" * 63).fault is None


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_non_utf8_file_reports_encoding_error(encoding):
    text = make_concept(body="café" if encoding == "cp1252" else "cafe")
    assert Concept("a.md", text.encode(encoding)).fault.rule == "encoding-invalid"


@settings(max_examples=1500)
@given(
    st.text("0123456789+-_.:eExXoObBnN", min_size=1, max_size=6),
    st.sampled_from(["a: {}\n", "a: [{}]\n", "a:\n- {} # c\n", "{}: a\n"]),
)
def test_fast_parser_accepts_only_unambiguous_scalars(scalar, template):
    try:
        data, tree = load_yaml(template.format(scalar))
        full_tree = YamlTree(template.format(scalar))
    except ReadFault:
        return
    if tree is None:
        assert is_json_equal(data, full_tree.root.value)
        for node in full_tree.plain_scalars:
            assert type(node.value) is not str or get_yaml_1_1_type(node.value) in ("str", "timestamp")


@settings(max_examples=600)
@given(
    st.sampled_from(["a: 1", "a:", "a: |", "a: 'x", 'a: "x', "a: x", "a: [x,", "a: {x: [y]", "- x"]),
    st.sampled_from(["", "  "]),
    st.sampled_from(["", "x, y", "x y,", "1.5, -", "no", "010", ", x"]),
    st.lists(st.sampled_from([*"[]{},:|>#'\"&*!\\\té\x85", " ", ": ", "yes", "\r"]), max_size=4).map("".join),
    st.sampled_from(["", "c: 2\n", "  c'\n", '  c"\n', "  ]\n", "  c\n"]),
)
def test_parsers_agree_on_flow_list_with_comment(before, indent, items, comment, after):
    text = f"{before}\n{indent}b: [{items}]  #{comment}\n{after}"
    try:
        data, tree = load_yaml(text)
    except ReadFault:
        return
    assert tree or is_json_equal(data, YamlTree(text).root.value)


def test_flow_list_with_comment_uses_fast_parser():
    assert load_yaml("a: 1\nb: [x, y]  # why: [not] yes\n") == ({"a": 1, "b": ["x", "y"]}, None)


FRAGMENTS = [
    *"[]{},:|>-#'\"?@`%=&*!~.\\\t é",
    "\n",
    "\n  ",
    "\n- ",
    ": ",
    ", ",
    "a",
    "x y",
    "1.5",
    "null",
    "\r\n",
    "\nk: ",
]
TEMPLATES = [
    "a: %s\n",
    "a: [%s]\n",
    "a: {%s}\n",
    "a:\n  %s\n",
    "a:\n- %s\nb: 1\n",
    "a: |\n  %s\nb: 1\n",
    "a: x\n%s\nb: 1\n",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_fast_parser_agrees_with_full_parser(template):
    """Check every text of up to two fragments, and a seeded sample of those with more."""
    generator = random.Random(template)
    longer_samples = (generator.choices(FRAGMENTS, k=generator.randint(3, 6)) for _ in range(3000))
    for fragments in (*product(["", *FRAGMENTS], repeat=2), *longer_samples):
        text = template % "".join(fragments)
        try:
            data, tree = load_yaml(text)
        except ReadFault:
            continue
        assert tree or is_json_equal(data, YamlTree(text).root.value), text


@given(mapping_strategy, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_emit_document_round_trip_in_both_yaml_versions(data, newline, bom):
    concept = Concept("a.md", (bom + emit_document(data, "Text.", newline)).encode())
    assert is_json_equal(concept.data, data)
    assert is_json_equal(yaml.safe_load(concept.yaml) or {}, data)


@given(mapping_strategy, st.booleans())
def test_get_span_covers_every_scalar(data, as_json):
    text = f"---\n{json.dumps(data)}\n---\n" if as_json else emit_document(data, "")
    concept = Concept("a.md", text.encode())
    for key_path in iter_key_paths(data):
        value = get_nested(data, *key_path)
        if type(value) not in (dict, list):
            assert is_json_equal(load_yaml(f"k: {text[slice(*concept.get_span(key_path))]}")[0]["k"], value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("key", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        " word",
        "  é.1  ",
        " 12:00Z\n",
        " one\n    two",
        " a # b",
        " 'a'",
        "",
        "\n    a",
        "\n    c: d",
        "\n    {c: d}",
        " {}",
    ],
)
def test_get_span_without_parsing_agrees_with_full_parser(value, key, newline):
    raw = f"---\na:\n  b b:{value}\n  e: f\n---\n".replace("\n", newline).encode()
    fully_parsed = Concept("a.md", raw)
    assert fully_parsed.tree
    for key_path in iter_key_paths(fully_parsed.data):
        assert Concept("a.md", raw).get_span(key_path, key=key) == fully_parsed.get_span(key_path, key=key)


def test_uuid_with_binary_prefix_needs_no_full_parser():
    identifier = "0b1e8a58-aa79-42f2-84b8-2046737523cc"
    assert load_yaml(f"id: {identifier}\n") == ({"id": identifier}, None)


def test_locate_counts_characters_and_excludes_bom():
    concept = Concept("a.md", ("\ufeff" + make_concept("tags: [é📌, second]")).replace("\n", "\r\n").encode())
    assert (concept.locate("id"), concept.locate("tags", 1)) == ((2, 5), (5, 12))


def test_locate_alias_returns_alias_position():
    assert parse_frontmatter("a: &x 1\nb: *x").locate("b") == (3, 4)
