"""Decoding of stored files that declare a format version."""

import pytest
from msgspec import Struct

from mif.errors import UsageError
from mif.system.versioned_json import LOAD_ERRORS, decode_versioned


class Sample(Struct):
    version: int
    names: list[str]


def test_decode_versioned_accepts_supported_version():
    assert decode_versioned(b'{"version": 1, "names": ["a"]}', Sample, [1, 2], "x.json") == Sample(1, ["a"])


def test_decode_versioned_checks_version_before_fields():
    with pytest.raises(UsageError, match="version 3"):
        decode_versioned(b'{"version": 3}', Sample, [1, 2], "x.json", error_type=UsageError)


@pytest.mark.parametrize("content", [b"{", b"{}", b'{"version": 1}', b'{"version": 1, "names": ["\xff"]}'])
def test_decode_versioned_raises_load_error_for_corrupt_content(content):
    with pytest.raises(LOAD_ERRORS):
        decode_versioned(content, Sample, [1], "x.json")
