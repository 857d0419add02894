"""Define completion candidates, and find those for link targets, which the frontmatter and the body share."""

import posixpath
from collections.abc import Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from lsprotocol.types import CompletionItemKind
from msgspec import Struct

from mif.edit.markdown import format_updated_target
from mif.lsp.session import DocumentContext
from mif.lsp.symbols import SymbolIndex
from mif.model.references import Reference, normalize_wikilink_target
from mif.model.targets import get_directory_prefix, resolve_target
from mif.system.paths import casefold_path

# A short list is enough, because the editor requests an incomplete list again at each keystroke.
_MAX_CANDIDATES = 50
_WIKILINK_DELIMITERS = frozenset("[]|#")


class CompletionCandidate(Struct):
    """A completion item without its position."""

    label: str
    kind: CompletionItemKind = CompletionItemKind.Value
    detail: str = ""
    # Empty if it equals `label`.
    insert_text: str = ""
    documentation: str = ""
    # The server has already matched the candidate, perhaps by its title, so the editor must not filter it out.
    is_prefiltered: bool = False
    is_snippet: bool = False


class CompletionResult(Struct):
    """Candidates that replace the text between the offsets `start` and `end`."""

    start: int
    end: int
    candidates: list[CompletionCandidate]
    is_incomplete: bool = False


def filter_names(names: Iterable[str], query: str) -> list[str]:
    """Return up to `_MAX_CANDIDATES` of the `names` that contain `query`: prefix matches first, otherwise in order."""
    folded_query = casefold_path(query)
    prefix_matches = []
    other_matches = []
    for name in names:
        folded_name = casefold_path(name)
        if folded_name.startswith(folded_query):
            prefix_matches.append(name)
        elif folded_query in folded_name:
            other_matches.append(name)
    return (prefix_matches + other_matches)[:_MAX_CANDIDATES]


def complete_link_target(
    document: DocumentContext, prefix: str, *, prefer_root_relative: bool, assets_first: bool = False
) -> list[CompletionCandidate]:
    """Return the paths that complete the link target `prefix`, or the anchors if it contains `#`.

    The paths are root-relative or document-relative, like `prefix`. If `prefix` does not show a style yet,
    `prefer_root_relative` decides.
    """
    path_text, hash_sign, fragment = prefix.partition("#")
    if hash_sign:
        target_path = resolve_target(path_text, document.path) if path_text else document.path
        if not target_path:
            return []
        return _complete_anchor(document, Reference("link", target_path, prefix), path_text, fragment)

    directory_text, slash, name_text = prefix.rpartition("/")
    directory = resolve_target(directory_text + slash, document.path) if slash else "."
    if directory is None:
        return []
    path_prefix = "" if directory == "." else directory + "/"
    query = "" if name_text in (".", "..") else unquote(name_text)
    symbol_index = SymbolIndex.get_updated(document.bundle)
    concept_paths = symbol_index.search(
        query, _MAX_CANDIDATES, path_prefix=path_prefix, preferred_directory=get_directory_prefix(document.path)
    )
    asset_paths = list(islice(_iter_matching_assets(document, path_prefix, query), _MAX_CANDIDATES))
    paths = asset_paths + concept_paths if assets_first else concept_paths + asset_paths

    use_root_relative = prefer_root_relative and not slash and not prefix.startswith(".")
    style_template = Reference("link", "", "/" if use_root_relative else prefix)
    candidates = [
        CompletionCandidate(
            label=format_updated_target(style_template, document.path, path),
            kind=CompletionItemKind.File,
            detail=symbol_index.titles[path],
            is_prefiltered=True,
        )
        for path in paths
        if path != document.path
    ]
    return candidates[:_MAX_CANDIDATES]


def complete_wikilink_target(document: DocumentContext, prefix: str) -> list[CompletionCandidate]:
    """Return the wikilink targets or anchors that complete `prefix`. A target is a file name if unique, else a path."""
    name, hash_sign, fragment = prefix.partition("#")
    if hash_sign:
        if name:
            reference = Reference("wikilink", normalize_wikilink_target(name), prefix)
        else:
            reference = Reference("link", document.path, prefix)
        return _complete_anchor(document, reference, name, fragment)

    symbol_index = SymbolIndex.get_updated(document.bundle)
    candidates = []
    for path in symbol_index.search(prefix, _MAX_CANDIDATES, preferred_directory=get_directory_prefix(document.path)):
        path_without_suffix = path.removesuffix(".md")
        stem = posixpath.basename(path_without_suffix)
        label = stem if len(document.index.find_by_name(stem)) == 1 else path_without_suffix
        if path != document.path and _WIKILINK_DELIMITERS.isdisjoint(label):
            candidates.append(
                CompletionCandidate(
                    label, CompletionItemKind.File, detail=symbol_index.titles[path], is_prefiltered=True
                )
            )
    return candidates


def _iter_matching_assets(document: DocumentContext, path_prefix: str, query: str) -> Iterator[str]:
    folded_query = casefold_path(query)
    for path in document.bundle.file_list.assets:
        if path.startswith(path_prefix) and folded_query in casefold_path(path) and path != "mif.toml":
            yield path


def _complete_anchor(
    document: DocumentContext, reference: Reference, target_text: str, fragment: str
) -> list[CompletionCandidate]:
    """Return the anchors in the target of `reference` that match `fragment`. `target_text` precedes the `#`."""
    target = document.index.resolve_concept(reference, document.path)
    if not target:
        return []
    anchors = filter_names(filter(None, document.index.get_anchors(target.path)), unquote(fragment))
    return [
        CompletionCandidate(
            f"#{anchor}", CompletionItemKind.Reference, insert_text=f"{target_text}#{anchor}", is_prefiltered=True
        )
        for anchor in anchors
    ]
