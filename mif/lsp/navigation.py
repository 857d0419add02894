"""Provide go-to-definition, find-references and workspace symbol search."""

import os
from collections.abc import Iterable

from lsprotocol import types

from mif.lsp.documents import BufferStore
from mif.lsp.fragments import FragmentTargets
from mif.lsp.session import DocumentContext
from mif.lsp.symbols import SymbolIndex
from mif.lsp.text import Span
from mif.model.concept import Concept
from mif.model.references import Reference, extract_references
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import is_reserved_file

_MAX_SYMBOLS = 200
_FILE_START = types.Range(types.Position(0, 0), types.Position(0, 0))


def find_definition(document: DocumentContext, params: types.DefinitionParams) -> types.Location | None:
    """Return the file, heading or block that the reference at the cursor points to, or None if it is no file."""
    reference = find_reference_at(document, document.text.get_offset(params.position))
    if not reference:
        return None
    path = resolve_target_path(document, reference)
    index = document.index
    linked_target = None if path else document.bundle.linked_concepts.find_concept(reference)
    if linked_target:
        index = linked_target.bundle_index
        path = linked_target.metadata.path
    if not path:
        return None
    file = index.tree.get_absolute_path(path)
    if os.path.isdir(file):
        return None
    buffers = document.session.buffers
    target_range = _FILE_START
    if "#" in reference.target and path in index.metadata:
        target = index.tree.read_concept(path)
        dialect = document.index.site_links.get_anchor_dialect(reference, document.path)
        offset = FragmentTargets(target).find_offset(reference, dialect)
        if offset is not None:
            target_range = buffers.get_text(file, target.text).get_range(offset, offset)
    return types.Location(buffers.get_uri(file), target_range)


def find_references(document: DocumentContext, params: types.ReferenceParams) -> list[types.Location]:
    """Return the references to the target of the link at the cursor, else to its heading, else to `document`."""
    index = document.index
    buffers = document.session.buffers
    cursor_offset = document.text.get_offset(params.position)
    cursor_reference = find_reference_at(document, cursor_offset)
    target_path = resolve_target_path(document, cursor_reference) if cursor_reference else document.path
    if not target_path:
        return []
    fragment_targets = FragmentTargets(document.concept)
    target_span = None if cursor_reference else fragment_targets.find_span_at(cursor_offset)

    def is_match(reference: Reference, source_path: str) -> bool:
        if index.resolve_reference(reference, source_path) != target_path:
            return False
        if target_span is None:
            return True
        offset = fragment_targets.find_offset(reference, index.site_links.get_anchor_dialect(reference, source_path))
        return offset is not None and offset in target_span

    source_paths = dict.fromkeys(path for path, _ in index.find_incoming_references(target_path))
    target_range = _FILE_START
    if target_span is not None:
        source_paths = {target_path: None} | source_paths
        target_range = document.text.get_range(target_span.start, target_span.start)
    locations = []
    if params.context.include_declaration:
        locations.append(types.Location(buffers.get_uri(document.bundle.get_absolute_path(target_path)), target_range))
    for source_path in source_paths:
        source = document.bundle.read_concept(source_path)
        file = document.bundle.get_absolute_path(source_path)
        text = buffers.get_text(file, source.text)
        uri = buffers.get_uri(file)
        spans = {
            get_reference_span(source, reference)
            for reference in extract_references(source)
            if is_match(reference, source_path)
        }
        locations += [types.Location(uri, text.get_range(*span)) for span in sorted(spans)]
    return locations


def find_workspace_symbols(
    buffers: BufferStore, symbol_indexes: Iterable[SymbolIndex], query: str
) -> list[types.SymbolInformation]:
    """Return the concepts that match `query`: title prefix matches first, then by their rank within each bundle."""
    matches = []
    for symbol_index in symbol_indexes:
        for rank, path in enumerate(symbol_index.search(query, _MAX_SYMBOLS)):
            title = symbol_index.titles[path]
            if title and not is_reserved_file(path):
                sort_key = (not title.casefold().startswith(query.casefold()), rank)
                matches.append((sort_key, symbol_index, path))
    matches.sort(key=lambda match: match[0])
    return [_build_symbol(buffers, symbol_index, path) for _, symbol_index, path in matches[:_MAX_SYMBOLS]]


def find_reference_at(document: DocumentContext, offset: int) -> Reference | None:
    """Return the reference at `offset`, or None. The innermost one wins, because a link may contain an image."""
    concept = document.concept
    is_in_frontmatter = offset < concept.body_start
    candidates = []
    for reference in extract_references(concept):
        if bool(reference.key_path) != is_in_frontmatter:
            continue
        start, end = get_reference_span(concept, reference)
        if start <= offset <= end:
            # A reference that only ends at the cursor ranks below one that contains it.
            sort_key = (end == offset, end - start)
            candidates.append((sort_key, reference))
    if not candidates:
        return None
    _, innermost = min(candidates, key=lambda candidate: candidate[0])
    return innermost


def get_reference_span(concept: Concept, reference: Reference) -> Span:
    """Return the span of `reference` in the frontmatter or body of `concept`."""
    return concept.get_span(reference.key_path) if reference.key_path else (reference.start, reference.end)


def resolve_target_path(document: DocumentContext, reference: Reference) -> str | None:
    """Return the bundle path that `reference` points to, or None. A directory resolves to its `index.md`, if any."""
    index = document.index
    path = index.resolve_reference(reference, document.path)
    if path and path not in index.metadata:
        index_path = f"{path}/index.md".removeprefix("./")
        if index_path in index.metadata:
            return index_path
    return path


def _build_symbol(buffers: BufferStore, symbol_index: SymbolIndex, path: str) -> types.SymbolInformation:
    bundle = symbol_index.bundle
    return types.SymbolInformation(
        location=types.Location(buffers.get_uri(bundle.get_absolute_path(path)), _FILE_START),
        name=symbol_index.titles[path],
        kind=types.SymbolKind.File,
        container_name=f"{bundle.name}/{get_directory_prefix(path)}".removesuffix("/"),
    )
