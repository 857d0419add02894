"""Detect the language of normalized words by counting stop words, and stem words in a language."""

import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import compress

lazy import tantivy

from mif.fulltext import english
from mif.fulltext.analysis import BoundedCache, get_accented_form, remove_accents

# tantivy has a stemmer for each language. Detection breaks ties in this order.
LANGUAGES = (
    "english", "german", "french", "spanish", "portuguese", "italian", "dutch", "swedish", "danish", "norwegian",
    "finnish", "hungarian", "turkish", "romanian", "russian",
)  # fmt: skip
# tantivy has no stop words for Turkish and Romanian, and too few for English.
_CUSTOM_STOP_WORDS = {
    "english": english.STOP_WORDS,
    "turkish": {"ve", "bir", "bu", "için", "ile", "da", "de", "çok", "gibi", "daha", "ne", "değil", "olarak", "her"},
    "romanian": {"și", "şi", "în", "de", "la", "cu", "pe", "este", "sunt", "pentru", "care", "din", "nu", "să", "un"},
}
_LANGUAGE_BY_SCRIPT = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "TAMIL": "tamil"}
_MAX_STOP_WORD_LENGTH = 12
_MIN_STOP_WORD_COUNT = 2
# The per-language counters are packed into one integer, so that a single `sum` adds all of them.
_COUNTER_BITS = 12
_COUNTER_MASK = (1 << _COUNTER_BITS) - 1


def detect_language(words: Iterable[str]) -> str | None:
    """Return the language with the most distinct stop words in `words`, or None if no language has two.

    Single letters are ignored.
    """
    counts = _unpack_counts(sum(filter(None, map(_detection_counts.__getitem__, set(words)))))
    max_count = max(counts)
    return LANGUAGES[counts.index(max_count)] if max_count >= _MIN_STOP_WORD_COUNT else None


def get_stop_word_languages(word: str) -> list[str]:
    """Return the languages in which `word` is a stop word."""
    packed_counts = _stop_word_counts[word]
    return list(compress(LANGUAGES, _unpack_counts(packed_counts))) if packed_counts else []


def select_stemming_languages(word: str, candidates: Iterable[str]) -> list[str]:
    """Return the languages in which to stem `word`. A script other than Latin determines the language by itself."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN":
        return [language for language in candidates if language not in _LANGUAGE_BY_SCRIPT.values()]
    return [_LANGUAGE_BY_SCRIPT[script]] if script in _LANGUAGE_BY_SCRIPT else []


@lru_cache(maxsize=2048)
def group_by_stem(words: tuple[str, ...], language: str) -> dict[str, list[str]]:
    """Group `words` by their unaccented stem. The result is cached and must not be modified."""
    words_by_stem: dict[str, list[str]] = {}
    stems = _get_stemmer(language).analyze(" ".join(map(get_accented_form, words)))
    for word, stem in zip(words, stems, strict=True):
        words_by_stem.setdefault(stem if stem.isascii() else remove_accents(stem), []).append(word)
    return words_by_stem


def _build_analyzer(*filters: tantivy.Filter) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
    for token_filter in filters:
        builder = builder.filter(token_filter)
    return builder.build()


@cache
def _get_stemmer(language: str) -> tantivy.TextAnalyzer:
    return _build_analyzer(tantivy.Filter.stemmer(language))


@cache
def _get_stop_word_remover(*languages: str) -> tantivy.TextAnalyzer:
    """Return an analyzer that removes the stop words of all `languages`."""
    return _build_analyzer(*map(_build_stop_word_filter, languages))


def _build_stop_word_filter(language: str) -> tantivy.Filter:
    if language in _CUSTOM_STOP_WORDS:
        return tantivy.Filter.custom_stopword(list(_CUSTOM_STOP_WORDS[language]))
    return tantivy.Filter.stopword(language)


def _is_stop_word(word: str, language: str) -> bool:
    if language in _CUSTOM_STOP_WORDS:
        return word in _CUSTOM_STOP_WORDS[language]
    return not _get_stop_word_remover(language).analyze(word)


def _compute_packed_counts(word: str) -> int:
    """Return packed counters that are 1 for each language in which `word` is a stop word."""
    word = get_accented_form(word)
    if len(word) > _MAX_STOP_WORD_LENGTH or not word.isalpha() or _get_stop_word_remover(*LANGUAGES).analyze(word):
        return 0
    return sum(
        1 << (_COUNTER_BITS * index) for index, language in enumerate(LANGUAGES) if _is_stop_word(word, language)
    )


def _unpack_counts(packed_counts: int) -> list[int]:
    return [(packed_counts >> (_COUNTER_BITS * index)) & _COUNTER_MASK for index in range(len(LANGUAGES))]


_stop_word_counts = BoundedCache(_compute_packed_counts)
_detection_counts = BoundedCache(lambda word: _stop_word_counts[word] if len(word) > 1 else 0)
