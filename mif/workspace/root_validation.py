"""Verifies a bundle root before files under it are archived, deleted or moved.

An inferred root may be only a subdirectory of the real bundle. Using it would miss the references that protect a
concept, and the archive created there would permanently mark that subdirectory as a root.
"""

import os
from contextlib import suppress

from mif.errors import UsageError
from mif.messages import format_argument
from mif.model.concept import Concept
from mif.model.vocabulary import is_reserved_file
from mif.system.files import read_raw
from mif.system.paths import find_git_root, is_inside, iter_ancestors
from mif.workspace.backlinks import BacklinkScanner
from mif.workspace.index import BundleIndex
from mif.workspace.session import Selection, Workspace


def require_bundle_root(workspace: Workspace, selection: Selection) -> None:
    """Raise `UsageError` if `selection` is in no bundle, or if its inferred root appears to be inside a larger one."""
    if selection.bundle.is_standalone:
        raise UsageError(f"this file is not in a known bundle; {_format_root_hint()}")
    if selection.is_root_inferred:
        index = workspace.open_bundle(selection.bundle.root).get_index()
        _require_no_higher_root(workspace, index)
        _require_no_external_referrers(workspace, selection, index)


def _require_no_higher_root(workspace: Workspace, index: BundleIndex) -> None:
    """Raise `UsageError` if a broken root-relative link resolves from an ancestor of the root."""
    references = (
        reference for metadata in index.metadata.values() for reference in index.find_unresolved_references(metadata)
    )
    rooted_names = {reference.name for reference in references if reference.target.startswith("/")}
    targets = sorted(name for name in rooted_names if name.endswith(".md"))
    _, *ancestors = iter_ancestors(index.tree.root)
    for ancestor in ancestors:
        for target in targets:
            if os.path.exists(os.path.join(ancestor, target)):
                display_path = workspace.get_display_path(ancestor)
                raise UsageError(
                    f"the target /{target} shows that the bundle's root is {display_path}; "
                    f"pass {format_argument('root', display_path)}"
                )


def _require_no_external_referrers(workspace: Workspace, selection: Selection, index: BundleIndex) -> None:
    """Raise `UsageError` if a nearby file outside the root refers to a file in `index`."""
    bundle = selection.bundle
    search_root = _find_search_root(bundle.root)
    if search_root is None:
        return
    targets = {bundle.get_absolute_path(path): metadata for path, metadata in index.metadata.items()}
    referrers = BacklinkScanner.from_root(search_root, "unignored", workspace.overlays).find_referrers(targets)
    for target, sources in sorted(referrers.items()):
        external_sources = [source for source in sources if not is_inside(source, bundle.root)]
        if external_sources:
            raise UsageError(
                f"{workspace.get_display_path(min(external_sources))} refers to {workspace.get_display_path(target)}, "
                f"so {selection.get_display_path('')} may be only part of a bundle; {_format_root_hint()}"
            )


def _find_search_root(root: str) -> str | None:
    """Return the enclosing git work tree or, outside git, the parent if it directly contains a concept; else None."""
    git_root = find_git_root(root)
    if git_root:
        return None if git_root == root else git_root
    parent = os.path.dirname(root)
    with suppress(OSError):
        names = (name for name in os.listdir(parent) if name.endswith(".md") and not is_reserved_file(name))
        if any(not Concept(name, read_raw(os.path.join(parent, name))).lacks_frontmatter for name in names):
            return parent
    return None


def _format_root_hint() -> str:
    return f"name the bundle's root with {format_argument('root')}, or put a mif.toml there"
