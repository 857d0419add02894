"""Complete keys and values in the frontmatter. It works on YAML tokens, so the frontmatter need not be valid."""

from collections.abc import Iterator

from lsprotocol.types import CompletionItemKind

from mif.lsp.completion.candidates import CompletionCandidate, CompletionResult
from mif.lsp.completion.values import ValueCompleter
from mif.lsp.frontmatter_schema import FrontmatterSchema, allows_type
from mif.lsp.session import DocumentContext
from mif.lsp.text import Span
from mif.syntax.data import JsonObject, KeyPath
from mif.syntax.yaml_emitter import emit_scalar, quote_string
from mif.syntax.yaml_tokenizer import YamlToken, find_token_at_cursor

# The list index of an item that does not exist yet. It matches no key path in the file.
_NEW_ITEM_INDEX = -1


def complete_frontmatter(document: DocumentContext, yaml_span: Span, offset: int) -> CompletionResult | None:
    """Return the candidates at `offset`, or None if no key or value can be completed there."""
    text = document.concept.text
    token, other_tokens = find_token_at_cursor(text, *yaml_span, offset)
    if token is None:
        return None
    if not token.quote and token.role == "bare" and token.text.endswith(":") and offset == token.end:
        return None  # The colon after a key has just been typed.
    if token.role != "key" and not token.quote:
        # Replace only the word at the cursor, not the rest of the plain scalar.
        token.end = offset + len(text[offset : token.end].partition(" ")[0])
    completer = _TokenCompleter(document, token, other_tokens, prefix=text[token.start : offset])
    candidates = list(completer.iter_candidates())
    return CompletionResult(token.start, token.end, candidates, is_incomplete=completer.value_completer.is_incomplete)


class _TokenCompleter:
    """Selects the keys or values that can replace one token, and formats them for its YAML context."""

    def __init__(
        self, document: DocumentContext, token: YamlToken, other_tokens: list[YamlToken], *, prefix: str
    ) -> None:
        self._token = token
        self._existing_key_paths = {other.key_path for other in other_tokens if other.role == "key"}
        self._schema = FrontmatterSchema(document.lint_settings, document.path, other_tokens)
        self.value_completer = ValueCompleter(document, self._schema, prefix)

    def iter_candidates(self) -> Iterator[CompletionCandidate]:
        """Yield the candidates for the token, each with its `insert_text`."""
        token = self._token
        key_path = token.key_path
        keywords = self._schema.get_keywords(key_path)
        expects_list = allows_type(keywords, "array") and not allows_type(keywords, "string")
        if token.role == "key":
            yield from self._complete_keys(key_path[:-1], has_colon=True)
        elif token.role == "value":
            if expects_list and not token.quote:
                yield from self._complete_values((*key_path, 0), template="[{}]", in_flow=True)
            else:
                yield from self._complete_values(key_path)
        elif token.role == "item":
            yield from self._complete_keys(key_path)
            yield from self._complete_values(key_path)
        elif expects_list and not token.in_flow and not token.quote:
            # The token starts a new list item whose dash has not been typed.
            item_key_path = (*key_path, _NEW_ITEM_INDEX)
            yield from self._complete_keys(item_key_path, item_marker="- ")
            yield from self._complete_values(item_key_path, template="- {}")
        else:
            yield from self._complete_keys(key_path)
            if key_path and not self._schema.get_child_keys(key_path):
                yield from self._complete_values(key_path)

    def _complete_keys(
        self, key_path: KeyPath, *, has_colon: bool = False, item_marker: str = ""
    ) -> Iterator[CompletionCandidate]:
        """Yield the keys that the mapping at `key_path` does not have yet, the required ones first."""
        is_required = self._schema.get_child_keys(key_path)
        for key in sorted(is_required, key=lambda name: not is_required[name]):
            if (*key_path, key) in self._existing_key_paths:
                continue
            keywords = self._schema.get_keywords((*key_path, key))
            insert_text = item_marker + self._format_scalar(key)
            if not (has_colon or self._token.quote):
                insert_text += self._format_key_suffix(keywords)
            yield CompletionCandidate(
                label=key,
                kind=CompletionItemKind.Property,
                detail="required" if is_required[key] else "",
                insert_text=insert_text,
                documentation=str(keywords.get("description", "")),
            )

    def _complete_values(
        self, key_path: KeyPath, *, template: str = "{}", in_flow: bool = False
    ) -> Iterator[CompletionCandidate]:
        """Yield the values for `key_path`, formatted with `template`. Set `in_flow` if it adds brackets."""
        for value, candidate in self.value_completer.suggest_values(key_path):
            candidate.insert_text = template.format(self._format_scalar(value, in_flow=in_flow))
            yield candidate

    def _format_key_suffix(self, keywords: JsonObject) -> str:
        """Return the colon after a key, followed by the value if the schema allows only one."""
        if "const" in keywords:
            return f": {emit_scalar(keywords['const'])}"
        starts_block = keywords.get("type") in ("object", "array") and not self._token.in_flow
        return ":" if starts_block else ": "

    def _format_scalar(self, value: object, *, in_flow: bool = False) -> str:
        """Format `value` as YAML. If the token is already quoted, only escape it for those quotes."""
        if self._token.quote:
            return quote_string(str(value), self._token.quote)[1:-1]
        return emit_scalar(value, flow=in_flow or self._token.in_flow)
