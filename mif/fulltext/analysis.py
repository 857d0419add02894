"""Convert text to the normalized words that the index stores.

Analysis is independent of the language: only queries are stemmed. A word is stored case-folded and without accents.
If it had accents, `:` and the accented form follow, because the stemmers need it: `Cafés` becomes `cafes:cafés`.
Text in a script without spaces is stored as single characters and as character bigrams. An identifier is followed by
its parts, and a dotted number is also stored whole, because the order of its components matters.

A *chunk* is the text between two spaces, and a *token* is a match of the token pattern before normalization.
"""

import re
from collections.abc import Callable, Iterator
from collections.abc import Set as AbstractSet
from itertools import pairwise
from operator import itemgetter
from unicodedata import normalize

_MAX_WORD_LENGTH = 64
_MAX_CACHE_ENTRIES = 1 << 17
_MAX_CACHE_KEY_LENGTH = 48

# Thai, Lao, Burmese, Khmer, Korean, Japanese and Chinese, without their punctuation and digits.
_UNSPACED_SCRIPTS = (
    "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3"
    "\u3005-\u3007\u3041-\u309a\u30a1-\u30fa\u30fc\uff66-\uff9f\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# Combining accents, and the vowel points of Hebrew and Arabic.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670"
_INVISIBLE_CHARACTERS = "\u00ad\u200c\u200d\u2060\u0640"
# `\w` does not match the vowel signs of these scripts.
_INDIC_SCRIPTS = "\u0900-\u0963\u0971-\u0df3"
_LETTER = rf"[^\W_{_UNSPACED_SCRIPTS}]"
_TOKEN_PATTERN = re.compile(
    r"[a-zA-Z](?:\+\+|#)(?![\w+#])"  # C++, F#
    rf"|{_LETTER}++(?:[{_ACCENTS}{_INVISIBLE_CHARACTERS}{_INDIC_SCRIPTS}]++{_LETTER}*+)*+"
    rf"|[{_UNSPACED_SCRIPTS}]++"
    r"|\n"
)
_CAMEL_CASE_BOUNDARY = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z][A-Za-z0-9])"  # accessCount, parseHTTP, toS3
    r"|(?<=[A-Za-z][A-Z][a-z])(?=[A-Z][A-Za-z0-9])"  # The second boundary of getByName
    r"|(?<=[A-Z]{2})(?=[A-Z][a-z]{2}|Id$)"  # HTTPResponse
    r"|(?<=[0-9])(?=[A-Z][a-z]{2})"  # base64Encode
    r"|(?<=^[a-z])(?=[A-Z][A-Za-z]{2})"  # xAxis, gRPC
)
# The group is the part that is also searched for on its own: `3` of `v3`, or `http` of `http2`.
_NUMBERED_NAME_PATTERN = re.compile(r"v([0-9]+)|([a-z]{3,})[0-9]+")
_VERSION_PATTERN = re.compile(r"(?<![0-9])[0-9]{1,16}+(?:\.[0-9]{1,16}+){1,3}(?![0-9])")
_ACCENT_PATTERN = re.compile(f"[{_ACCENTS}]")
_DELETE_INVISIBLE = str.maketrans("", "", _INVISIBLE_CHARACTERS)
# Letters that Unicode normalization does not decompose.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "ى": "ي"}
)

# Matches text that starts in a script without spaces.
is_unspaced_script = re.compile(f"[{_UNSPACED_SCRIPTS}]").match

# The start offset, the end offset and the normalized word.
type WordMatch = tuple[int, int, str]


class BoundedCache[Result](dict[str, Result]):
    """A memo of `function` for short strings, cleared when it is full.

    It is queried once per word of a bundle. `lru_cache` is slower, and would also retain long keys.
    """

    def __init__(self, function: Callable[[str], Result]) -> None:
        self._function = function

    def __missing__(self, key: str) -> Result:
        result = self._function(key)
        if len(key) <= _MAX_CACHE_KEY_LENGTH:
            if len(self) >= _MAX_CACHE_ENTRIES:
                self.clear()
            self[key] = result
        return result


def analyze_text(text: str) -> str:
    """Return the normalized words of `text`, joined by single spaces. Each newline is kept as a separate word."""
    chunks = text.replace("\n", " \n ").split(" ")
    return " ".join(filter(None, map(_words_by_chunk.__getitem__, chunks)))


def tokenize(text: str) -> list[str]:
    """Return the tokens of `text` as written. Each newline is a token."""
    return _TOKEN_PATTERN.findall(text)


def normalize_token(token: str) -> list[str]:
    """Return the normalized words of `token`: usually one, or the character bigrams in a script without spaces."""
    if token.isascii():
        return [token[:_MAX_WORD_LENGTH].lower()]
    token = normalize("NFKC", token).translate(_DELETE_INVISIBLE)
    if is_unspaced_script(token):
        token = token.replace(" ", "")
        return list(map("".join, pairwise(token))) or [token]
    words = []
    for subtoken in tokenize(token):
        folded = subtoken.casefold().replace("i\u0307", "i")[:_MAX_WORD_LENGTH]
        unaccented = remove_accents(folded)
        words.append(folded if unaccented == folded else f"{unaccented}:{folded}")
    return words


def split_camel_case(token: str) -> list[str]:
    """Return the normalized words of an identifier such as `accessCount`, or an empty list for any other token."""
    if len(token) > _MAX_WORD_LENGTH or token[1:].islower():
        return []
    parts = _CAMEL_CASE_BOUNDARY.split(token)
    if len(parts) == 1:
        return []
    return [word for part in parts for word in normalize_token(part)]


def find_version_words(text: str) -> Iterator[WordMatch]:
    """Yield each dotted number in `text`, and its dotted prefixes: `3.12` and `3.12.1` for `v3.12.1`."""
    for match in _VERSION_PATTERN.finditer(text):
        word, *components = match[0].split(".")
        for component in components:
            word = f"{word}.{component}"
            yield match.start(), match.start() + len(word), word


def remove_accents(text: str) -> str:
    """Return `text` without diacritics."""
    if text.isascii():
        return text
    return _ACCENT_PATTERN.sub("", normalize("NFD", text)).translate(_BASE_LETTERS)


def get_unaccented_form(word: str) -> str:
    """Return the unaccented form of a normalized word: `cafes` for `cafes:cafés`."""
    return word.partition(":")[0]


def get_accented_form(word: str) -> str:
    """Return the accented form of a normalized word: `cafés` for `cafes:cafés`."""
    return word.rpartition(":")[2]


def find_word_matches(text: str, words: AbstractSet[str]) -> Iterator[WordMatch]:
    """Yield each occurrence in `text` of one of the normalized `words`."""
    offset = 0
    for chunk in text.split(" "):
        chunk_words = _words_by_chunk[chunk]
        if chunk_words in words and chunk.isalpha():
            yield offset, offset + len(chunk), chunk_words
        elif not words.isdisjoint(chunk_words.split(" ")):
            for start, end, word in sorted(_find_matches_in_chunk(chunk, words), key=itemgetter(0)):
                yield offset + start, offset + end, word
        offset += len(chunk) + 1


def _find_matches_in_chunk(chunk: str, words: AbstractSet[str]) -> Iterator[WordMatch]:
    """Yield the matches in `chunk`. A match spans its whole token, except in a script without spaces."""
    for token in _TOKEN_PATTERN.finditer(chunk):
        search_start = 0
        for word in filter(words.__contains__, _words_by_chunk[token[0]].split(" ")):
            offset = token[0].find(word, search_start) if is_unspaced_script(word) else -1
            if offset >= 0:
                start = token.start() + offset
                yield start, start + len(word), word
                # A single character precedes the bigram that starts at the same offset.
                search_start = offset + 1 if len(word) > 1 else offset
            else:
                yield token.start(), token.end(), word
    yield from (match for match in find_version_words(chunk) if match[2] in words)


def _analyze_chunk(chunk: str) -> str:
    """Return the normalized words of `chunk`, joined by single spaces."""
    tokens = tokenize(chunk)
    if tokens != [chunk]:
        words = list(filter(None, map(_words_by_chunk.__getitem__, tokens)))
        if "." in chunk:
            words += [word for _, _, word in find_version_words(chunk)]
        return " ".join(words)
    words = normalize_token(chunk)
    if words and is_unspaced_script(chunk) and len(words[0]) == 2:
        # Precede each bigram with its first character, and end with the last character.
        ngrams = [ngram for bigram in words for ngram in (bigram[0], bigram)]
        return " ".join([*ngrams, words[-1][-1]])
    words += split_camel_case(chunk)
    if not chunk.isalpha():
        matches = filter(None, map(_NUMBERED_NAME_PATTERN.fullmatch, words))
        words += [match[1] or match[2] for match in matches]
    return " ".join(words)


# Most chunks occur repeatedly, so the cache avoids most regex matching.
_words_by_chunk = BoundedCache(_analyze_chunk)
