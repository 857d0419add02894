"""Finds the names of files and the ids of concepts in text, without parsing it as markdown.

Site generators accept links where CommonMark sees none: in admonitions, shortcodes and template tags.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote
lazy import html

from mif.system.paths import casefold_path
from mif.workspace.index import get_name_key

# Thai, Chinese, Japanese and Korean text has no space before or after a file name, so each character is a word.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af"
_WORD_CHARACTER = rf"[^\W_{_UNSPACED_SCRIPTS}]"
_WORD = re.compile(rf"{_WORD_CHARACTER}+|[{_UNSPACED_SCRIPTS}]")
_INSIDE_WORD = re.compile(rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}")
_BACKSLASH_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
_CODE_SPAN = re.compile(r"`[^`\n]++`")
# The target of a wikilink, or of a link or an attribute whose URL has no scheme.
_LINK_TARGET = re.compile(
    r"""\[\[([^\[\]|#\n]++)|(?:\]\(\s?<?|\b(?:href|src)=["']?|\b(?:rel)?ref ")([^\s"'<>()\[\]#?:]++)(?!:)"""
)


class MentionFinder:
    """Searches text for many names at once, in time that is linear in the text.

    `words` match anywhere, as whole words. `link_names` match only as the last component of something that looks
    like a link target outside a code span, where `.md` may be omitted. Each pairs a name with its file.
    """

    def __init__(self, words: Iterable[tuple[str, str]], link_names: Iterable[tuple[str, str]]) -> None:
        self._files_by_name: dict[str, set[str]] = {}
        # A name is looked up wherever its last word occurs, once for each length of the names with that word.
        self._lengths_by_last_word: dict[str, set[int]] = {}
        for name, file in words:
            folded_name = casefold_path(name)
            matches = list(_WORD.finditer(folded_name))
            if matches:
                last_word = matches[-1]
                self._files_by_name.setdefault(folded_name[: last_word.end()], set()).add(file)
                self._lengths_by_last_word.setdefault(last_word[0], set()).add(last_word.end())
        self._files_by_link_name: dict[str, set[str]] = {}
        for name, file in link_names:
            self._files_by_link_name.setdefault(get_name_key(name), set()).add(file)

    def find_files(self, text: str) -> set[str]:
        """Return the files that `text` mentions, ignoring case, percent-encoding and character escapes."""
        files: set[str] = set()
        decoded_text = unquote(html.unescape(_BACKSLASH_ESCAPE.sub("", text)))
        for variant in map(casefold_path, {text, decoded_text}):
            for name in set(self._iter_names(variant)):
                files |= self._files_by_name[name]
        for wikilink_target, url in set(_LINK_TARGET.findall(_CODE_SPAN.sub("", text))):
            target = wikilink_target.strip(" \\") or unquote(url).rstrip("/").removesuffix(".html")
            files.update(self._files_by_link_name.get(get_name_key(target), ()))
        return files

    def _iter_names(self, text: str) -> Iterator[str]:
        if self._lengths_by_last_word.keys().isdisjoint(_WORD.findall(text)):
            return
        for word in _WORD.finditer(text):
            for length in self._lengths_by_last_word.get(word[0], ()):
                start = word.end() - length
                name = text[start : word.end()]
                if start >= 0 and name in self._files_by_name and not _INSIDE_WORD.match(text, start):
                    yield name
