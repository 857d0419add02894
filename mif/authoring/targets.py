"""Converts a user-supplied path, id, alias or URL into the target that a relationship stores."""

import os

from mif.errors import UsageError
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.targets import format_rooted_target, get_concept_urn, is_external_target
from mif.model.vocabulary import URN_PREFIX, is_mnemonic_file, is_relationship_type, to_kebab_case
from mif.system.cache import CacheOption
from mif.system.files import read_raw
from mif.system.paths import PathLike, get_relative_path, is_inside
from mif.system.roots import find_bundle_root, resolve_file_path
from mif.workspace.names import resolve_concept
from mif.workspace.session import Selection, Workspace


class LiteralTarget(str):
    """A target that is stored as is, even if it could be resolved as a path, an id or an alias."""


class TargetResolver:
    """Formats relationship targets for the concept at `path` in the bundle of `selection`.

    Each resolved file that has a URN is added to `files_by_urn`.
    """

    def __init__(
        self, workspace: Workspace, selection: Selection, path: str, *, cache: CacheOption, files_by_urn: dict[str, str]
    ) -> None:
        self.workspace = workspace
        self.bundle = selection.bundle
        self.path = path
        self.cache = cache
        self.files_by_urn = files_by_urn

    def format_target(self, name: PathLike) -> str:
        """Return the target to store for `name`. Raises `UsageError` if there is no valid one.

        The target is a path from the root for a file in this bundle, a URN for a concept in another bundle, a bare
        UUID in a mnemonic file, or the unchanged URL.
        """
        if isinstance(name, LiteralTarget):
            return str(name)
        text = os.fspath(name)
        # A `#` may be part of the file name.
        base_name = text if self._resolve_file(text) else text.partition("#")[0]
        fragment_suffix = text[len(base_name) :]
        file = self._resolve_file(base_name) if base_name else None
        if file is None:
            if text.startswith(URN_PREFIX) or is_external_target(text):
                return text
            raise UsageError(f"{text} does not exist, and no concept has it as its id or alias")
        if file == self.bundle.get_absolute_path(self.path):
            raise UsageError(f"{text} cannot have a relationship with itself")

        self.workspace.refresh(file)
        urn = get_concept_urn(Concept(base_name, read_raw(file)).data) if file.endswith(".md") else ""
        if urn:
            self.files_by_urn[urn] = file
        if urn and not fragment_suffix and is_mnemonic_file(self.path):
            return urn.removeprefix(URN_PREFIX)  # mnemonic's custodian reports a path as a broken link.
        path_target = self._format_path_target(file)
        if path_target is not None:
            return path_target + fragment_suffix
        if urn:
            return urn
        raise UsageError(f"{text} is outside this bundle, and has no UUID to refer to")

    def get_candidate_targets(self, name: PathLike) -> list[str]:
        """Return the targets that may have been stored for `name`, most likely first. `name` need not exist."""
        text = os.fspath(name)
        try:
            return [self.format_target(name), text]
        except UsageError:
            file = self.workspace.get_absolute_path(text)
            if is_inside(file, self.bundle.root):
                return [text, format_rooted_target(get_relative_path(file, self.bundle.root))]
            return [text]

    def _resolve_file(self, name: str) -> str | None:
        """Return the existing file for a path, an id or an alias, or None. `/a.md` may be relative to the root."""
        bundles = [] if self.bundle.is_standalone else [self.bundle]
        link_root = None if self.bundle.is_standalone else self.bundle.root
        file = resolve_concept(self.workspace, name, cache=self.cache, bundles=bundles, link_root=link_root)
        if file is None and "/" not in name and "#" not in name:
            file = resolve_concept(self.workspace, name, cache=self.cache)
        if file is None or not os.path.lexists(file):
            return None
        if self.workspace.is_confined and not is_inside(os.path.realpath(file), self.workspace.base_directory):
            raise UsageError(f"{name} is not inside the root")
        return resolve_file_path(file)

    def _format_path_target(self, file: str) -> str | None:
        """Return `file` as a path target, or None if it is in another bundle."""
        bundle = self.bundle
        target_root = find_bundle_root(os.path.dirname(file))
        if not bundle.is_standalone:
            if is_inside(file, bundle.root) and (target_root is None or is_inside(bundle.root, target_root)):
                return format_rooted_target(get_relative_path(file, bundle.root))
            return None
        if target_root is not None:
            return None
        # The root is unknown, and a relative path is correct for any root.
        relative_path = get_relative_path(file, os.path.dirname(bundle.get_absolute_path(self.path)))
        prefix = "" if relative_path.startswith("../") else "./"
        return prefix + format_rooted_target(relative_path)[1:]


def normalize_relationship_type(relationship_type: str) -> str:
    """Return `relationship_type` in kebab-case. Raises `UsageError` if it is invalid."""
    if not isinstance(relationship_type, str) or not is_relationship_type(to_kebab_case(relationship_type)):
        raise UsageError(
            f"{format_code(relationship_type)} is not a valid relationship type; "
            "use one such as `relates-to` or `derived-from`"
        )
    return to_kebab_case(relationship_type)
