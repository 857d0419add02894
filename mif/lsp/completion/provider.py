"""Handle a completion request: select the completer for the cursor position, and convert its result to LSP items."""

import re
from typing import get_args

from lsprotocol import types

from mif.authoring.creation import build_default_concept
from mif.config import ConceptType
from mif.lsp.completion.body import complete_body
from mif.lsp.completion.candidates import CompletionCandidate, CompletionResult
from mif.lsp.completion.frontmatter import complete_frontmatter
from mif.lsp.frontmatter_schema import find_yaml_span
from mif.lsp.protocol import ClientCapabilities
from mif.lsp.session import DocumentContext
from mif.syntax.yaml_emitter import emit_document

# A file that gets template completions: it is empty, or has only the start of a delimiter or one short word.
_ALMOST_EMPTY_FILE = re.compile(r"[ \t]*+(?:-{1,3}|\w{1,12})?\s*")
_SNIPPET_METACHARACTER = re.compile(r"[\\$}]")
# A typed space triggers completion only where it starts a YAML value.
_VALUE_SEPARATORS = (": ", "- ", ", ")


def get_completions(
    document: DocumentContext, params: types.CompletionParams, capabilities: ClientCapabilities
) -> types.CompletionList | None:
    """Return the completions at `params.position`, or None if nothing can be completed there."""
    concept = document.concept
    if concept.fault and concept.fault.rule == "encoding-invalid":
        return None
    offset = document.text.get_offset(params.position)
    trigger_character = params.context.trigger_character if params.context else None
    if trigger_character == " " and not concept.text.endswith(_VALUE_SEPARATORS, 0, offset):
        return None
    result = _complete_at(document, offset, capabilities)
    return _build_completion_list(document, result, offset) if result else None


def _complete_at(document: DocumentContext, offset: int, capabilities: ClientCapabilities) -> CompletionResult | None:
    concept = document.concept
    text = concept.text
    yaml_span = find_yaml_span(text)
    if yaml_span:
        start, end = yaml_span
        # Unclosed frontmatter includes the end of the text.
        if start <= offset < end or offset == end == len(text):
            return None if concept.is_reserved else complete_frontmatter(document, yaml_span, offset)
    if _ALMOST_EMPTY_FILE.fullmatch(text) and "\n" not in text[:offset] and not concept.is_reserved:
        is_plain = document.lint_settings.profile == "markdown"
        return None if is_plain else _complete_template(document, offset, capabilities)
    return complete_body(document, offset) if offset >= concept.body_start else None


def _complete_template(document: DocumentContext, offset: int, capabilities: ClientCapabilities) -> CompletionResult:
    """Return the text that `mif new` would write for each type. A type that names a parent directory comes first."""
    path = "/" + document.path.replace("_", "")
    concept_types = sorted(get_args(ConceptType), key=lambda name: f"/{name}/" not in path)
    defaults = {name: build_default_concept(document.root, document.path, name) for name in concept_types}
    if document.lint_settings.profile == "okf":
        default = defaults["semantic"]
        templates = {"OKF": emit_document({"type": "Note", "title": default.title}, default.body)}
    else:
        templates = {name: concept.text for name, concept in defaults.items()}
    candidates = []
    for name, template in templates.items():
        insert_text = (template + "\n").replace("\n", document.concept.newline)
        if capabilities.snippets:
            insert_text = _SNIPPET_METACHARACTER.sub(r"\\\g<0>", insert_text) + "$0"
        candidates.append(
            CompletionCandidate(
                label=f"{name} concept",
                kind=types.CompletionItemKind.Snippet,
                detail="frontmatter template",
                insert_text=insert_text,
                is_prefiltered=True,
                is_snippet=capabilities.snippets,
            )
        )
    return CompletionResult(0, offset, candidates)


def _build_completion_list(document: DocumentContext, result: CompletionResult, offset: int) -> types.CompletionList:
    replaced_range = document.text.get_range(result.start, result.end)
    prefix = document.concept.text[result.start : offset]
    items = []
    for rank, candidate in enumerate(result.candidates):
        # The editor hides an item unless its filter text, by default the label, matches the typed prefix.
        needs_filter_text = candidate.is_prefiltered and not candidate.label.startswith(prefix)
        items.append(
            types.CompletionItem(
                label=candidate.label,
                kind=candidate.kind,
                detail=candidate.detail or None,
                documentation=candidate.documentation or None,
                sort_text=f"{rank:04}",
                filter_text=f"{prefix} {candidate.label}" if needs_filter_text else None,
                insert_text_format=types.InsertTextFormat.Snippet if candidate.is_snippet else None,
                text_edit=types.TextEdit(replaced_range, candidate.insert_text or candidate.label),
            )
        )
    return types.CompletionList(result.is_incomplete, items)
