"""Complete link targets in the Markdown body.

An unfinished link is not valid Markdown, so it is recognized by patterns on the text around the cursor.
"""

import re
from typing import NamedTuple

from mif.lsp.completion.candidates import CompletionResult, complete_link_target, complete_wikilink_target
from mif.lsp.session import DocumentContext
from mif.syntax.markdown_links import find_literal_spans

_MAX_LINK_LENGTH = 1000


class _LinkSyntax(NamedTuple):
    """The patterns for one link syntax.

    `before_cursor` captures the start of the target as `prefix`, and captures `image` if the link embeds a file.
    `after_cursor` matches the rest of the target.
    """

    before_cursor: re.Pattern[str]
    after_cursor: re.Pattern[str]


_WIKILINK = _LinkSyntax(re.compile(r"\[\[(?P<prefix>[^\[\]|]*)\Z"), re.compile(r"[^\[\]|\r\n]*(?=\]\]|\|)|"))
_LINK_SYNTAXES = (
    _WIKILINK,
    # [text](<target>)
    _LinkSyntax(re.compile(r"(?P<image>!\[[^\]]*)?\]\(<(?P<prefix>[^<>]*)\Z"), re.compile(r"[^<>\r\n]*(?=>)|")),
    # [text](target)
    _LinkSyntax(re.compile(r"(?P<image>!\[[^\]]*)?\]\((?P<prefix>[^\s()<>]*)\Z"), re.compile(r"[^\s()]*")),
    # [label]: target
    _LinkSyntax(re.compile(r"\A {0,3}\[(?!\^)[^\]]+\]:[ \t]+(?P<prefix>[^\s<>]*)\Z"), re.compile(r"\S*")),
    # <a href="target">, <img src="target">
    _LinkSyntax(
        re.compile(r"""<\w[^<>]*\s(?:href|(?P<image>src))=["'](?P<prefix>[^"'<>]*)\Z"""), re.compile(r"""[^\s"'<>]*""")
    ),
)


def complete_body(document: DocumentContext, offset: int) -> CompletionResult | None:
    """Return the candidates for the link target at `offset`, or None outside a link target or inside code."""
    concept = document.concept
    line = concept.text[max(offset - _MAX_LINK_LENGTH, 0) : offset].rpartition("\n")[2]
    for syntax in _LINK_SYNTAXES:
        if match := syntax.before_cursor.search(line):
            break
    else:
        return None
    prefix = match["prefix"]
    start = offset - len(prefix)
    if start - 1 - concept.body_start in find_literal_spans(concept.body):
        return None
    if syntax is _WIKILINK:
        candidates = complete_wikilink_target(document, prefix)
    else:
        is_image = bool(match.groupdict().get("image"))
        candidates = complete_link_target(document, prefix, prefer_root_relative=False, assets_first=is_image)
    suffix_match = syntax.after_cursor.match(concept.text, offset)
    suffix = suffix_match[0] if suffix_match else ""
    if "#" not in prefix:
        suffix = suffix.partition("#")[0]  # Completing the path keeps an existing fragment.
    return CompletionResult(start, offset + len(suffix), candidates, is_incomplete=True)
