"""Find the mentions of moved paths that a move does not rewrite: in prose, code, templates and configuration."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote

from mif.messages import format_count
from mif.model.concept import Concept
from mif.model.references import find_reference_destinations
from mif.model.vocabulary import is_markdown_file
from mif.refactor.relocation import RelocatedBundle
from mif.syntax.text import SpanSet
from mif.system.paths import get_relative_path

_RELATIVE_PREFIX = re.compile(r"(?:(?:\.\.?/)+|/)?\Z")
_MAX_RELATIVE_PREFIX_LENGTH = 100
_PATH_CHARACTER = re.compile(r"[a-zA-Z0-9_./%-]")
_MAX_LISTED_LINES = 5


class StaleMentionFinder:
    """Searches the files of `bundle` for the old paths of its relocation."""

    def __init__(self, bundle: RelocatedBundle) -> None:
        self._bundle = bundle
        self._sources_by_name: dict[str, list[str]] = {}
        for source in bundle.relocation.renames:
            name = os.path.basename(source)
            stem = name.removesuffix(".md") or name
            for variant in {name, stem, _quote_name(name), _quote_name(stem)}:
                self._sources_by_name.setdefault(variant, []).append(source)
        names = "|".join(map(re.escape, sorted(self._sources_by_name, key=len, reverse=True)))
        self._name_pattern = re.compile(rf"(?:{names})(?![a-zA-Z0-9_-]|\.[a-zA-Z0-9])")

    def describe_mentions(self, file: str, content: bytes) -> str:
        """Return a note on the old paths in `content` that are not in a reference, or "" if there is none.

        `file` is the absolute path before the move, and `content` is what the file has after it.
        """
        text = content.decode("utf-8-sig", errors="replace")
        mentions = list(self._iter_mentions(file, text))
        reference_spans = SpanSet(_find_reference_spans(file, content) if mentions else ())
        lines: dict[int, None] = {}
        sources: dict[str, None] = {}
        line = 1
        previous_offset = 0
        for offset, source in mentions:
            if offset not in reference_spans:
                line += text.count("\n", previous_offset, offset)
                previous_offset = offset
                lines[line] = None
                sources[source] = None
        if not lines:
            return ""
        line_list = ", ".join(map(str, list(lines)[:_MAX_LISTED_LINES]))
        if len(lines) > _MAX_LISTED_LINES:
            line_list += f" and {len(lines) - _MAX_LISTED_LINES} more"
        old_paths = get_relative_path(next(iter(sources)), self._bundle.old_index.tree.root)
        if len(sources) > 1:
            old_paths += f" and {format_count(len(sources) - 1, 'other moved path')}"
        location = f"line {line_list}" if len(lines) == 1 else f"lines {line_list}"
        return f"it still mentions {old_paths} ({location}); that text is not a link, so update it yourself"

    def _iter_mentions(self, file: str, text: str) -> Iterator[tuple[int, str]]:
        """Yield the offset of each name that ends an old path, with the moved file or directory."""
        for match in self._name_pattern.finditer(text):
            for source in self._sources_by_name[match[0]]:
                start, path = _extend_to_path(text, match.start(), source)
                if start and _PATH_CHARACTER.match(text, start - 1):
                    continue
                # Without an extension or a slash, a name is an ordinary word.
                has_extension = "." in match[0] and match[0].endswith(os.path.splitext(source)[1])
                is_directory_prefix = text.startswith("/", match.end()) and os.path.isdir(source)
                if ("/" in path or has_extension or is_directory_prefix) and self._is_stale(file, path, source):
                    yield match.start(), source

    def _is_stale(self, file: str, path: str, source: str) -> bool:
        """Return whether `path`, written in `file`, named the moved `source` and names nothing after the move."""
        bundle = self._bundle
        relocation = bundle.relocation
        old_bases = [os.path.dirname(file), bundle.old_index.tree.root]
        new_bases = [os.path.dirname(relocation.relocate(file)), bundle.new_root]
        relative_path = path.lstrip("/")
        if any(relocation.exists_after(os.path.normpath(os.path.join(base, relative_path))) for base in new_bases):
            return False
        if any(os.path.normpath(os.path.join(base, relative_path)) == source for base in old_bases):
            return True
        # The path may be relative to another directory, such as the repository's root or a site's `docs_dir`.
        suffix = os.sep + relative_path.replace("/", os.sep)
        return source.endswith(suffix) and not relocation.relocate(source).endswith(suffix)


def _find_reference_spans(file: str, content: bytes) -> list[tuple[int, int]]:
    """Return the spans of the references in a markdown file. The move has updated those that it needs to."""
    if not is_markdown_file(file):
        return []
    return [span for _, span in find_reference_destinations(Concept(os.path.basename(file), content)) if span]


def _extend_to_path(text: str, name_start: int, source: str) -> tuple[int, str]:
    """Return the start and the decoded text of the longest path to `source` whose last name is at `name_start`."""
    *directories, path = source.split(os.sep)
    start = name_start
    for directory in filter(None, reversed(directories)):
        variants = (directory + "/", _quote_name(directory) + "/")
        variant = next((variant for variant in variants if text.endswith(variant, 0, start)), None)
        if variant is None:
            break
        start -= len(variant)
        path = f"{directory}/{path}"
    prefix = next(_RELATIVE_PREFIX.finditer(text, max(start - _MAX_RELATIVE_PREFIX_LENGTH, 0), start))
    return prefix.start(), prefix[0] + path


def _quote_name(name: str) -> str:
    return quote(name, errors="surrogateescape")
