"""Computes what CI services need to match a finding with a file: paths from the repository's root, and fingerprints."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
lazy from hashlib import blake2b

from mif.system.paths import find_git_root, get_relative_path, is_inside
lazy from mif.lint.findings import Finding


class RepositoryPaths:
    """Translates the `paths` of a report, which are relative to `base`.

    `root` is the root of the git work tree that contains `base`, else of the one with the first file, else `base`.
    """

    def __init__(self, base: str, paths: Iterable[str]) -> None:
        base_directory = os.path.abspath(base)
        self.files = {path: os.path.normpath(os.path.join(base_directory, path)) for path in set(paths)}
        first_directory = os.path.dirname(min(self.files.values())) if self.files else base_directory
        self.root = find_git_root(base_directory) or find_git_root(first_directory) or base_directory

    def get_path(self, path: str) -> str:
        """Return the report's `path` relative to `root`, or unchanged if it is outside of `root`."""
        file = self.files[path]
        return get_relative_path(file, self.root) if is_inside(file, self.root) else path


def iter_fingerprints(findings: Iterable[Finding], locations: Mapping[str, str]) -> Iterator[str]:
    """Yield a fingerprint for each finding that is independent of its line number. Identical findings are numbered.

    `locations` maps each finding's path to a form that does not depend on the working directory.
    """
    occurrences = Counter[tuple[object, ...]]()
    for finding in findings:
        key = (locations[finding.path], *finding.identity)
        occurrences[key] += 1
        digest = blake2b(ascii(key).encode(), digest_size=8).hexdigest()
        yield f"{digest}:{occurrences[key]}"
