"""Parse query text into weighted terms, expanding each word to the indexed words that match it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from mif.fulltext.analysis import (
    find_version_words,
    get_unaccented_form,
    is_unspaced_script,
    normalize_token,
    split_camel_case,
    tokenize,
)
from mif.fulltext.dates import extract_date_labels
from mif.fulltext.english import IRREGULAR_FORMS
from mif.fulltext.languages import detect_language, get_stop_word_languages, group_by_stem, select_stemming_languages
from mif.fulltext.statistics import CorpusStatistics
from mif.syntax.text import get_common_prefix

MAX_QUERY_WORDS = 300

# Weights relative to an exact match, which has weight 1.
_INFLECTION_WEIGHT = 0.8
_COMPLETION_WEIGHT = 0.4
# The parts of a token are searched only if no document contains the token itself.
_TOKEN_PART_WEIGHT = 0.5
# A date scores about as much as a word with the same document frequency can.
_DATE_WEIGHT = 2.0

_MIN_COMPLETION_PREFIX_LENGTH = 5
_MAX_COMPLETIONS = 12
_MIN_STEM_PREFIX_LENGTH = 2
_MIN_TRUNCATED_STEM_LENGTH = 4
_MAX_SUFFIX_LENGTH = 10
_MAIN_LANGUAGE_SHARE = 0.5
# The `e` of a transliterated German umlaut, as in `Mueller`.
_UMLAUT_E_PATTERN = re.compile("(?<=[aou])e")


class QueryTerm(Struct):
    """One word of a query.

    `word_weights` has the indexed words that match it, with their relative weights. `document_share` is the fraction
    of the documents that contain any of them.
    """

    word_weights: dict[str, float]
    weight: float
    document_share: float


class ParsedQuery(Struct):
    """The terms of a query in their original order, and the weight of each date label that it mentions."""

    terms: list[QueryTerm]
    date_weights: dict[str, float]


class QueryAnalyzer:
    """Filters and expands words in the language of `text` and in the languages of the corpus."""

    def __init__(self, statistics: CorpusStatistics, text: str) -> None:
        self._statistics = statistics
        shares = statistics.language_shares
        text_language = detect_language(word for token in tokenize(text) for word in normalize_token(token))
        if text_language:
            self._languages = list(dict.fromkeys([text_language, *shares]))
            self._stop_word_languages = {text_language}
        else:
            self._languages = list(shares)
            main_languages = {language for language, share in shares.items() if share >= _MAIN_LANGUAGE_SHARE}
            self._stop_word_languages = main_languages or {"english"}

    def extract_keywords(self, text: str) -> list[str]:
        """Return the tokens of `text` without stop words, or all tokens if there are only stop words.

        An acronym such as `IT` or `WHO` is not a stop word, unless all of `text` is upper case.
        """
        tokens = [token for token in tokenize(text) if token != "\n"]
        is_all_upper_case = text.isupper()
        keywords = []
        for token in tokens:
            is_acronym = token.isupper() and len(token) > 1 and not is_all_upper_case
            if is_acronym or not all(map(self._is_stop_word, normalize_token(token))):
                keywords.append(token)
        return keywords or tokens

    def find_word_forms(self, word: str) -> dict[str, float]:
        """Return the weights of the words that equal `word` apart from accents, or that have its stem."""
        unaccented = get_unaccented_form(word)
        if is_unspaced_script(unaccented) or (not unaccented.isalpha() and unaccented.isascii()):
            return {word: 1.0}
        exact_forms = [word, unaccented, *self._find_accented_forms(unaccented)]
        if "german" in self._languages:
            without_umlaut_e = _UMLAUT_E_PATTERN.sub("", unaccented)
            if without_umlaut_e != unaccented:
                exact_forms += self._find_accented_forms(without_umlaut_e)
        base_forms = tuple(dict.fromkeys([*exact_forms, *IRREGULAR_FORMS.get(unaccented, ())]))
        forms = list(base_forms)
        for language in select_stemming_languages(unaccented, self._languages):
            forms += self._find_inflections(base_forms, language)
        return dict.fromkeys(forms, _INFLECTION_WEIGHT) | dict.fromkeys(exact_forms, 1.0)

    def find_completions(self, word: str) -> dict[str, float]:
        """Return the weights of the shortest visible words that start with `word`."""
        prefix = get_unaccented_form(word)
        if len(prefix) < _MIN_COMPLETION_PREFIX_LENGTH or not prefix.isalpha():
            return {}
        words = sorted(self._statistics.find_words(prefix), key=lambda completion: len(get_unaccented_form(completion)))
        completions = islice(self._statistics.filter_visible_words(words), _MAX_COMPLETIONS)
        return dict.fromkeys(completions, _COMPLETION_WEIGHT)

    def compute_stem(self, word: str) -> str:
        """Return the stem of `word` in the most likely language."""
        base_form = IRREGULAR_FORMS.get(word, [word])[0]
        languages = select_stemming_languages(base_form, self._languages)
        if not languages:
            return get_unaccented_form(base_form)
        return next(iter(group_by_stem((base_form,), languages[0])))

    def _is_stop_word(self, word: str) -> bool:
        return not self._stop_word_languages.isdisjoint(get_stop_word_languages(word))

    def _find_accented_forms(self, unaccented: str) -> Iterable[str]:
        return self._statistics.filter_visible_words(self._statistics.find_words(unaccented + ":"))

    def _find_inflections(self, base_forms: tuple[str, ...], language: str) -> Iterator[str]:
        """Yield the words that share a stem with one of `base_forms`.

        The index stores no stems, so the indexed words with a plausible prefix are stemmed here.
        """
        for stem, words in group_by_stem(base_forms, language).items():
            for prefix in _get_stem_prefixes(stem, words, language):
                candidates = self._statistics.find_words(prefix, len(stem) + _MAX_SUFFIX_LENGTH)
                yield from group_by_stem(candidates, language).get(stem, ())
            if language == "english":
                yield from IRREGULAR_FORMS.get(stem, ())


def parse_query(text: str, statistics: CorpusStatistics) -> ParsedQuery:
    """Parse `text`, dropping the words and dates that match no visible document."""
    analyzer = QueryAnalyzer(statistics, text)
    terms: list[QueryTerm] = []

    def add_terms(words: Iterable[str], weight: float) -> bool:
        """Add a term for each new word that matches a document. Return whether any word matches."""
        has_match = False
        for word in words:
            word_weights = analyzer.find_completions(word) | analyzer.find_word_forms(word)
            frequency = statistics.count_with_words(word_weights)
            if not frequency:
                continue
            has_match = True
            is_duplicate = any(term.word_weights.get(word, 0) >= _INFLECTION_WEIGHT for term in terms)
            if not is_duplicate:
                term_weight = weight * statistics.compute_idf(frequency)
                terms.append(QueryTerm(word_weights, term_weight, frequency / statistics.document_count))
        return has_match

    for token in list(dict.fromkeys(analyzer.extract_keywords(text)))[:MAX_QUERY_WORDS]:
        words = normalize_token(token)[: MAX_QUERY_WORDS - len(terms)]
        if not add_terms(words, 1.0):
            # Fall back to the words of an identifier, or to the single characters of bigrams.
            parts = split_camel_case(token) if len(words) < 2 else dict.fromkeys("".join(words))
            add_terms(parts, _TOKEN_PART_WEIGHT)
    add_terms(islice((word for _, _, word in find_version_words(text)), MAX_QUERY_WORDS), 1.0)

    date_counts = {label: statistics.count_with_label(label) for label in extract_date_labels(text)}
    date_weights = {
        label: _DATE_WEIGHT * statistics.compute_idf(count) for label, count in date_counts.items() if count
    }
    return ParsedQuery(terms, date_weights)


def _get_stem_prefixes(stem: str, words: list[str], language: str) -> list[str]:
    """Return the sorted prefixes with which other words that have `stem` can start. `words` are known examples."""
    prefixes = {get_common_prefix(stem, get_unaccented_form(word)) for word in words}
    if language == "english" and stem.endswith(("e", "i")):
        # `make` and `making`; `tried` and `try`.
        prefixes = {stem, stem[:-1] + ("i" if stem.endswith("e") else "y")}
    elif language not in ("english", "german"):
        # The other stemmers may replace the last letter, as in `chevaux` and `cheval`.
        prefixes = {prefix[:-1] if len(prefix) > _MIN_TRUNCATED_STEM_LENGTH else prefix for prefix in prefixes}
    return sorted(prefix for prefix in prefixes if len(prefix) >= _MIN_STEM_PREFIX_LENGTH)
