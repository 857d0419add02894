"""Tests for the depth and size limits that the YAML and JSON parsers share."""

import pytest

from mif.syntax.data import is_within_limits
from mif.syntax.errors import MAX_DEPTH
from mif.syntax.json_source import JsonSourceFile
from mif.syntax.source import SourceFile


@pytest.mark.parametrize("source_class", [SourceFile, JsonSourceFile])
@pytest.mark.parametrize("leaf", ["", "1"])
def test_depth_limit_counts_only_collections(source_class, leaf):
    def parse_with_depth(depth):
        text = '{"a": ' + "[" * (depth - 1) + leaf + "]" * (depth - 1) + "}\n"
        return source_class("a", text.encode())

    assert parse_with_depth(MAX_DEPTH).fault is None
    assert parse_with_depth(MAX_DEPTH + 1).fault.rule == "limit-exceeded"


def test_node_limit_counts_keys_and_values():
    assert is_within_limits({"a": [1, 2]}, MAX_DEPTH, max_nodes=5)
    assert not is_within_limits({"a": [1, 2]}, MAX_DEPTH, max_nodes=4)
