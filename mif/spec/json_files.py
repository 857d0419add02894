"""Reads JSON-LD files and corpus containers."""

from mif.syntax.errors import MAX_FILE_BYTES, ReadFault
from mif.syntax.json_source import JsonSourceFile
from mif.system.files import read_raw

MAX_CONTAINER_BYTES = 1 << 30
CONTAINER_SUFFIX = ".corpus.json"
JSON_SUFFIXES = (".jsonld", CONTAINER_SUFFIX)


def read_json_source(display_path: str, file: str) -> JsonSourceFile:
    """Read and parse `file`. The `path` of the result is `display_path`, and any error is in its `fault`."""
    return JsonSourceFile(display_path, read_json_bytes(file))


def read_json_bytes(file: str) -> bytes | ReadFault:
    """Return the content of `file`, or the read error. A corpus container has a higher size limit."""
    return read_raw(file, MAX_CONTAINER_BYTES if file.endswith(CONTAINER_SUFFIX) else MAX_FILE_BYTES)


def is_corpus_container(source: JsonSourceFile) -> bool:
    """Return whether the file name or the `@type` of `source` identifies it as a corpus container."""
    return source.path.endswith(CONTAINER_SUFFIX) or source.data.get("@type") == "MemoryCorpus"
