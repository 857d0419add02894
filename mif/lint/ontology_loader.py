"""Find and load ontology files."""

import os
import re
from collections.abc import Iterable

from mif.errors import UsageError
from mif.model.entities import BUNDLE_ONTOLOGY_DIRECTORY
from mif.spec.ontology.definitions import OntologyFile, OntologySourceFile
from mif.spec.ontology.registry import OntologyRegistry
from mif.system.paths import get_display_path
from mif.workspace.file_tree import FileFilter, FileTree, is_visible_yaml_file


def load_bundle_ontologies(tree: FileTree, directories: Iterable[str]) -> OntologyRegistry:
    """Load the ontologies in `directories`, and with precedence those of the bundle `tree`.

    Raise `UsageError` if one of `directories` has no YAML file.
    """
    files = _load_directories(tree, directories)
    files += _load_files(tree, tree.find_yaml_files(tree.get_absolute_path(BUNDLE_ONTOLOGY_DIRECTORY)))
    # A file that two of the directories contain is kept at its last position.
    files_by_path: dict[str, OntologyFile] = {}
    for file in reversed(files):
        files_by_path.setdefault(os.path.normpath(file.source.path), file)
    return OntologyRegistry(reversed(files_by_path.values()))


def load_file_registry(file: str, directories: Iterable[str]) -> OntologyRegistry:
    """Load the ontologies that `file` may extend: those in `directories`, and with precedence its YAML siblings.

    If `file` is in a subdirectory of `.mif/ontologies`, all ontologies of that bundle are loaded too.
    """
    parent = os.path.dirname(file)
    tree = FileTree(parent, {}, FileFilter())
    root, bundle_directory, _ = parent.rpartition(os.path.normpath(BUNDLE_ONTOLOGY_DIRECTORY) + os.sep)
    if bundle_directory:
        directories = [*directories, root + bundle_directory]
    sibling_paths = [os.path.join(parent, name) for name in os.listdir(parent) if is_visible_yaml_file(name)]
    return OntologyRegistry(_load_directories(tree, directories) + _load_files(tree, sibling_paths))


def _load_directories(tree: FileTree, directories: Iterable[str]) -> list[OntologyFile]:
    files = []
    for directory in directories:
        paths = tree.find_yaml_files(directory)
        if not paths:
            # `tree` can be a git revision, which may predate the directory or lack an untracked one.
            disk_paths = FileTree(directory, {}, FileFilter()).find_yaml_files(directory)
            if not disk_paths:
                reason = "contains no `.yaml` file" if os.path.isdir(directory) else "does not exist"
                raise UsageError(f"the ontology directory {get_display_path(directory)} {reason}")
            paths = list(filter(tree.has_file, disk_paths))
        files += _load_files(tree, paths)
    return files


def _load_files(tree: FileTree, paths: list[str]) -> list[OntologyFile]:
    """Load the files of one directory in ascending order of precedence.

    Subdirectories can contain other releases of an ontology. The least nested file has precedence, and among equally
    nested ones the highest version.
    """
    files = [OntologyFile(OntologySourceFile(path, tree.read_file(path))) for path in paths]
    return sorted(files, key=_get_precedence)


def _get_precedence(file: OntologyFile) -> tuple[int, list[int], str]:
    path = file.source.path
    return -path.count(os.sep), [int(number) for number in re.findall(r"[0-9]{1,9}", file.version)[:3]], path
