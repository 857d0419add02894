"""Tests for the error-tolerant YAML tokenizer."""

from hypothesis import given
from hypothesis import strategies as st

from mif.syntax.data import iter_leaves
from mif.syntax.yaml_emitter import emit_inline, emit_mapping_lines
from mif.syntax.yaml_tokenizer import find_token_at_cursor, tokenize_yaml
from tests.support import iter_key_paths

names = st.sampled_from(["a", "two words", "@type", "x:y", "é😀", "a, b", "a #b", "[a", "no", "-"])
values = st.recursive(
    names,
    lambda children: (
        st.lists(children, min_size=1, max_size=3) | st.dictionaries(names, children, min_size=1, max_size=3)
    ),
)
fragments = st.lists(st.sampled_from([*"[]{},:#'\"|>&!?\\\t\r\0 a", "\n", "\n  ", "- ", ": ", "key: "]), max_size=20)


@given(st.dictionaries(names, values, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_tokenize_valid_yaml_matches_data(data, newline, use_flow_style):
    text = (emit_inline(data) if use_flow_style else newline.join(emit_mapping_lines(data))) + newline
    tokens = list(tokenize_yaml(text, 0, len(text)))
    assert [(token.key_path, token.text) for token in tokens if token.role != "key"] == list(iter_leaves(data))
    assert [token.key_path for token in tokens if token.role == "key"] == [
        key_path for key_path in iter_key_paths(data) if type(key_path[-1]) is str
    ]


@given(fragments.map("".join), st.data())
def test_token_at_cursor_contains_offset(text, data):
    offset = data.draw(st.integers(0, len(text)))
    token, _ = find_token_at_cursor(text, 0, len(text), offset)
    if token is not None:
        assert token.start <= offset <= token.end
        assert text[token.start : token.end] == token.text
