"""Finds the anchors that a text defines, and matches link fragments with them as GitHub, MkDocs and Obsidian do."""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Literal
from urllib.parse import unquote
lazy from html import unescape

from mif.syntax.markdown_links import find_html_attributes, find_literal_spans
from mif.syntax.markdown_parser import TextRun, extract_plain_text, find_element_spans, iter_text_runs
from mif.syntax.text import SpanSet

# `find_anchors` returns this name, which no slug can equal, for a text that includes or generates further content.
_GENERATED_CONTENT_MARKER = "*"
_GENERATED_CONTENT = re.compile(
    r"""^[ \t]*+(?:
    -+8<-+(?!\S)  # A snippet of PyMdown Extensions.
    | :::[ ]+(?P<object>[\w.]+)[ \t]*\r?$  # An object that mkdocstrings documents.
    | \{!.+!\}  # markdown-include.
    | \{%-?[ ]*include  # Liquid and Jinja.
    | \{\{(?:%[ ]*[\w/-]+[^\n]*%\}\}|<[ ]*(?:include|readfile))  # A Hugo shortcode that yields Markdown.
    )""",
    re.MULTILINE | re.VERBOSE,
)
_CLOSING_COLONS = re.compile(r"^[ \t]*+:::[ \t]*+\r?$", re.MULTILINE)
_SHORTCODE_NAME = re.compile(r"\{\{% *(/?)([\w/-]+)")
# One item of an attribute list: `#id`, `.class` or `key=value`.
_ATTRIBUTE = r"""(?:[#.][^\s{}]++|[\w:-]++=(?:"[^"\n]*+"|'[^'\n]*+'|[^\s{}]++))"""
_ATTRIBUTE_LIST = re.compile(rf"\{{:? *+{_ATTRIBUTE}(?: *+(?:{_ATTRIBUTE}|[\w-]++))*+ *+\}}")
_HTML_HEADING = re.compile(r"<h([1-6])(?:\s[^<>]*+)?>((?:[^<]++|<(?!/?h[1-6]))*+)</h\1\s*>", re.IGNORECASE)
_HTML_TAG = re.compile(r"<[^<>]*+>")
_EMOJI_SHORTCODE = re.compile(r"(?<!\w):[a-z][\w+-]*+:(?!\w)")
_DEFINITION_TERM = re.compile(r"^[ \t]*+([^\s:][^\r\n]*+)\r?\n(?:\r?\n)?[ \t]*+:[ \t]", re.MULTILINE)
# A content tab, the attribute list of a code fence, or a directive for a build hook such as `<!-- md:setting x -->`.
_EXTENSION_ANCHOR = re.compile(
    r"""^[ \t]*+(?:===[!+]{0,2}[ ]++"(?P<tab>[^\n]+)"
    | (?:`{3,}+|~{3,}+)[^\n{]*+(?P<attributes>\{[^\n]*+)
    | (?:\#++[ ]++)?<!--[ ]*+(?!mif:)\w++:\w++[ ]++(?P<argument>\S++)[ ]++-->)""",
    re.MULTILINE | re.VERBOSE,
)
_EMOJI_VARIATION_SELECTOR = "\ufe0f"
# GitHub keeps letters, marks, decimal and letter numbers, and connectors. Of the symbols, it keeps enclosed letters.
_SLUG_CATEGORIES = frozenset(("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "Pc"))
_OTHER_SLUG_CHARACTER = re.compile("[ \\-\u24b6-\u24e9\U0001f130-\U0001f149\U0001f150-\U0001f169\U0001f170-\U0001f189]")
_MKDOCS_DUPLICATE_SUFFIX = re.compile(r"_(\d+)$")

AnchorDialect = Literal["github", "mkdocs", "obsidian"]


class AnchorSet:
    """The anchors of one file, from a result of `find_anchors`. Iterating yields their names in order."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self.has_generated_content = _GENERATED_CONTENT_MARKER in self._names
        self._names.pop(_GENERATED_CONTENT_MARKER, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def find_name(self, fragment: str, dialect: AnchorDialect = "github") -> str | None:
        """Return the anchor that the decoded `fragment` names on GitHub or else in `dialect`, or None."""
        slug = slugify_heading(fragment)
        if slug in self._names:
            return slug
        if dialect == "mkdocs":
            return self._names_by_mkdocs_slug.get(_to_mkdocs_slug(_MKDOCS_DUPLICATE_SUFFIX.sub(r"-\1", slug)))
        if dialect == "obsidian":
            # Obsidian reads punctuation as a space, whereas a slug omits it. `10 30` thus names the slug `1030`.
            words = _split_words("".join(slugify_heading(character) or "-" for character in fragment))
            boundaries = set(accumulate(map(len, words)))
            for name in self._names_by_letters.get("".join(words), ()):
                if boundaries.issuperset(accumulate(map(len, _split_words(name)))):
                    return name
        return None

    @cached_property
    def _names_by_mkdocs_slug(self) -> dict[str, str]:
        return {_to_mkdocs_slug(name): name for name in reversed(self._names)}

    @cached_property
    def _names_by_letters(self) -> dict[str, list[str]]:
        table: dict[str, list[str]] = {}
        for name in self._names:
            table.setdefault("".join(_split_words(name)), []).append(name)
        return table


def slugify_heading(text: str) -> str:
    """Return the anchor name that GitHub generates for a heading, in NFC and without emoji variation selectors."""
    text = unicodedata.normalize("NFC", text).lower().replace(_EMOJI_VARIATION_SELECTOR, "")
    slug = "".join(
        character
        for character in text
        if unicodedata.category(character) in _SLUG_CATEGORIES or _OTHER_SLUG_CHARACTER.match(character)
    )
    return slug.replace(" ", "-")


def find_anchors(text: str) -> list[str]:
    """Return the slugified anchor names of `text`, and a marker for `AnchorSet` if there may be others."""
    names = list(find_anchor_offsets(text))
    return [*names, _GENERATED_CONTENT_MARKER] if has_generated_content(text) else names


def find_anchor_offsets(text: str) -> dict[str, int]:
    """Map each slugified anchor name to its offset.

    Headings, attribute lists, definition terms, content tabs, and HTML `id` and `name` attributes define anchors.
    """
    runs = list(iter_text_runs(text, parse_containers=True, keep_whitespace=True))
    headings = [run for run in runs if run.block_type == "Heading"]
    if "</h" in text or "</H" in text:
        headings = sorted(headings + _find_html_headings(text), key=lambda run: run.start)
    anchors = list(_iter_heading_anchors(headings))
    anchors += [(name, run.start) for run in runs if "{" in run.text for name in _iter_explicit_ids(run.text)]
    anchors.sort(key=lambda anchor: anchor[1])
    if "<" in text:
        anchors += [(value, start) for value, start, _ in find_html_attributes(text, "id", "name")]
    if terms := _find_definition_terms(text):  # Hugo can give them ids, and numbers them together with the headings.
        anchors += _iter_heading_anchors(sorted(headings + terms, key=lambda run: run.start))
    anchors += _iter_extension_anchors(text, headings)
    offsets: dict[str, int] = {}
    for name, start in anchors:
        offsets.setdefault(slugify_heading(name), start)
    return offsets


def has_generated_content(text: str) -> bool:
    """Return whether a site generator inserts content into `text`, which may add anchors and link definitions."""
    matches = list(_GENERATED_CONTENT.finditer(text))
    if not matches:
        return False
    literal_spans = find_literal_spans(text)
    # A shortcode with a closing tag only wraps text that is already there.
    paired_names = {name for slash, name in _SHORTCODE_NAME.findall(text) if slash}
    has_fenced_container = _CLOSING_COLONS.search(text)  # Then `::: tip` is a container of VitePress or Pandoc.
    return any(
        match.end() - 1 not in literal_spans
        and not (match["object"] and has_fenced_container)
        and paired_names.isdisjoint(name for _, name in _SHORTCODE_NAME.findall(match[0]))
        for match in matches
    )


def extract_anchor_name(target: str, *, is_wikilink: bool) -> str:
    """Return the anchor name in `target`. Of a wikilink's heading path, such as `note#a#b`, return the last heading."""
    fragment = unquote(target.partition("#")[2])
    return fragment.rpartition("#")[2] if is_wikilink else fragment.removeprefix("user-content-")


def _iter_heading_anchors(headings: list[TextRun]) -> Iterator[tuple[str, int]]:
    """Yield the slug and the offset of each heading. A duplicate gets the next number that gives an unused slug."""
    suffix_counts: Counter[str] = Counter()
    used_slugs = set()
    for heading in headings:
        title = _ATTRIBUTE_LIST.sub("", heading.text).rstrip() if "{" in heading.text else heading.text
        slug = base_slug = slugify_heading(title)
        while slug in used_slugs:
            suffix_counts[base_slug] += 1
            slug = f"{base_slug}-{suffix_counts[base_slug]}"
        used_slugs.add(slug)
        yield slug, heading.start
        # Other renderers trim the space beside an image or a tag, and replace emoji shortcodes with images.
        trimmed_title = " ".join(_EMOJI_SHORTCODE.sub("", title).split())
        if trimmed_title != title:
            yield trimmed_title, heading.start


def _iter_extension_anchors(text: str, headings: list[TextRun]) -> Iterator[tuple[str, int]]:
    """Yield the name and offset of each `_EXTENSION_ANCHOR`. A tab's id can start with the slug of its heading."""
    for match in _EXTENSION_ANCHOR.finditer(text):
        names = [match["argument"]] if match["argument"] else list(_iter_explicit_ids(match["attributes"] or ""))
        if match["tab"]:
            title = _EMOJI_SHORTCODE.sub("", match["tab"]).strip()
            heading_count = bisect_left(headings, match.start(), key=lambda run: run.start)
            names = [title, f"{headings[heading_count - 1].text}-{title}"] if heading_count else [title]
        yield from ((name, match.start()) for name in names)


def _iter_explicit_ids(text: str) -> Iterator[str]:
    for attribute_list in _ATTRIBUTE_LIST.findall(text):
        for attribute in re.findall(_ATTRIBUTE, attribute_list):
            if attribute.startswith(("#", "id=")):
                yield attribute.removeprefix("id=")  # Slugifying removes the `#` and the quotes.


def _find_html_headings(text: str) -> list[TextRun]:
    literal_spans = find_literal_spans(text)
    return [
        TextRun("Heading", match.start(), unescape(_HTML_TAG.sub("", match[2])).replace("\n", " "))
        for match in _HTML_HEADING.finditer(text)
        if match.start() not in literal_spans
    ]


def _find_definition_terms(text: str) -> list[TextRun]:
    matches = list(_DEFINITION_TERM.finditer(text))
    code_spans = SpanSet(find_element_spans(text, "CodeBlock") if matches else ())
    return [
        TextRun("Heading", match.start(1), extract_plain_text(match[1]))
        for match in matches
        if match.start(1) not in code_spans
    ]


def _split_words(slug: str) -> list[str]:
    return slug.replace("-", " ").replace("_", " ").split()


def _to_mkdocs_slug(slug: str) -> str:
    """Convert GitHub's `slug` to Python-Markdown's, which is ASCII and has no repeated hyphen."""
    ascii_slug = unicodedata.normalize("NFKD", slug).encode("ascii", "ignore").decode()
    # A fragment in another script comes from a custom `slugify` function that keeps it.
    return "-".join(filter(None, (ascii_slug if ascii_slug.strip("-") else slug).split("-")))
