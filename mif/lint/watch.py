"""Implement `mif check --watch`: check again after each change, reusing one workspace and its caches."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, count
from typing import Any

from mif.errors import MifError
from mif.lint.check import check
from mif.lint.findings import CheckReport
from mif.messages import describe_error
from mif.system.paths import Paths, to_string_tuple
from mif.system.roots import CONFIG_FILE
from mif.system.watcher import WatchSet
from mif.system.working_directory import WorkingDirectory
from mif.workspace import discovery
from mif.workspace.bundle import OpenBundle
from mif.workspace.session import Workspace

_POLL_INTERVAL_SECONDS = 0.05
# Every this many polls, look for new bundle roots and scan the paths that have no file system notifications.
_POLLS_PER_RESCAN = 40


def iter_watch_reports(
    workspace: Workspace, paths: Paths, **options: Any
) -> Iterator[tuple[CheckReport | MifError, bool]]:
    """Yield a report now and after each change, indefinitely. `options` are passed to `check`.

    Each report comes with whether a markdown file or mif.toml changed, as opposed to only other files. Only the first
    check raises `MifError`. Later errors are yielded, because an invalid configuration or a missing directory can be
    temporary.
    """
    working_directory = WorkingDirectory()
    options["cache"] = working_directory.resolve_cache_option(options.get("cache", True))
    with closing(WatchSet()) as watch_set:
        _add_watches(workspace, watch_set, paths, options)
        roots = _find_bundle_roots(workspace, paths, options)
        yield check(workspace, paths, **options), True
        for poll_number in count(1):
            time.sleep(_POLL_INTERVAL_SECONDS)
            working_directory.restore()
            is_rescan = poll_number % _POLLS_PER_RESCAN == 0
            changed_paths = list(chain.from_iterable(watch_set.poll_changes(include_polling=is_rescan)))
            changed_paths += workspace.find_changed_ignore_inputs()
            if is_rescan:
                current_roots = _find_bundle_roots(workspace, paths, options)
                if current_roots != roots:
                    roots = current_roots
                    changed_paths += roots
            if not changed_paths:
                continue
            workspace.refresh(changed_paths)
            has_source_change = any(path.endswith((".md", CONFIG_FILE)) for path in changed_paths)
            try:
                _add_watches(workspace, watch_set, paths, options)
                yield check(workspace, paths, **options), has_source_change
            except MifError as error:
                yield error, has_source_change
            except OSError as error:  # A directory was removed during the check.
                yield MifError(describe_error(error)), has_source_change


def get_configured_input_paths(tree: OpenBundle) -> list[str]:
    """Return the absolute paths of the ontologies, schemas, baseline and linked bundles, which can be anywhere."""
    config = tree.config
    paths = [*config.ontologies, *(house_schema.file for house_schema in config.schemas)]
    if config.baseline:
        paths.append(config.baseline)
    return [*map(tree.get_absolute_path, paths), *tree.linked_concepts.get_watch_paths()]


def _find_bundle_roots(workspace: Workspace, paths: Paths, options: dict[str, Any]) -> list[str]:
    """Return the roots of the bundles that `paths` select, or an empty list if they cannot be resolved."""
    try:
        selected = discovery.locate_bundles(workspace, paths, options["root"])
    except MifError, OSError:
        return []
    return [selection.bundle.root for selection in selected.direct_selections]


def _add_watches(workspace: Workspace, watch_set: WatchSet, paths: Paths, options: dict[str, Any]) -> None:
    """Add every input of the check to `watch_set`.

    The roots are added first: finding nested bundles lists their files, and a change after that must not be missed.
    """
    selected = discovery.locate_bundles(workspace, paths, options["root"], options["exclude"])
    roots = [selection.bundle.root for selection in selected.direct_selections if not selection.bundle.is_standalone]
    argument_paths = (
        *to_string_tuple(paths),
        *options["ontologies"],
        options["schema"],
        options["context"],
        options["baseline"],
    )
    watch_set.add_paths([*roots, *(os.path.join(workspace.base_directory, path) for path in argument_paths if path)])
    for outer_selection in selected.direct_selections:
        for selection in (outer_selection, *discovery.find_nested_bundles(workspace, outer_selection)):
            watch_set.add_paths(get_configured_input_paths(selection.bundle))
