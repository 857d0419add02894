"""Stores half-lives for `calibrate --write`: in the concepts that decay, and under `[stale.paths]` for other pages."""

import re
from collections.abc import Mapping
from functools import partial

from mif.edit.operations import Edit, EditError, SetValue
from mif.edit.path_table import update_path_table
from mif.freshness.estimation import list_parents
from mif.messages import format_count
from mif.model.concept import Concept
from mif.model.datetimes import parse_informal_duration
from mif.model.temporal import find_temporal_key_paths
from mif.results import Action, ActionReport, Skipped
from mif.storage import atomic
from mif.storage.batch import apply_to_files
from mif.syntax.data import get_nested
from mif.system.files import read_bytes
from mif.system.paths import is_inside_resolved
from mif.system.roots import CONFIG_FILE
from mif.workspace.session import Selection, Workspace

_GLOB_CHARACTER = re.compile(r"[\\*?\[\]]")


def write_concepts(workspace: Workspace, selection: Selection, values: Mapping[str, str], report: ActionReport) -> None:
    """Set the `halfLife` of each concept in `values`, and change nothing else."""

    def update_file(path: str) -> Action:
        file = atomic.get_writable_file(selection.bundle, path)
        _, changed = atomic.update_concept_file(file, partial(_build_edits, values[path]), dry_run=report.dry_run)
        return Action(path, "updated" if changed else "unchanged", f"halfLife {values[path]}", changed=changed)

    apply_to_files(workspace, selection, list(values), update_file, report)


def write_path_settings(
    workspace: Workspace, selection: Selection, values: Mapping[str, str], report: ActionReport
) -> dict[str, str]:
    """Store `values` under `[stale.paths]`, and return that table. A key is a page, or a directory that ends in `/`."""
    bundle = selection.bundle
    existing = bundle.config.stale.paths
    entries = merge_path_settings(existing, values)
    display_path = selection.get_display_path(CONFIG_FILE)
    changed_count = sum(existing.get(pattern) != value for pattern, value in entries.items())
    if not changed_count:
        report.record(Action(display_path, "unchanged", changed=False))
        return entries
    file = bundle.get_absolute_path(CONFIG_FILE)
    is_new = not bundle.has_path(CONFIG_FILE)
    try:
        if file in bundle.overlays or not is_inside_resolved(file, bundle.root):
            raise EditError("it has unsaved changes, or is a symlink whose target is outside the bundle")
        with atomic.translate_write_errors():
            old_content = b"" if is_new else read_bytes(file)
            new_content = update_path_table(old_content, entries)
            if is_new and not report.dry_run:
                atomic.create_file(file, new_content)
            elif not report.dry_run:
                atomic.replace_file(file, old_content, new_content)
    except EditError as error:
        report.record(Skipped(display_path, str(error)))
        return entries
    workspace.refresh(file)
    detail = f"{format_count(changed_count, 'pattern')} under [stale.paths]"
    report.record(Action(display_path, "created" if is_new else "updated", detail))
    return entries


def merge_path_settings(existing: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    """Return the table `existing` with `values` merged into it. The root directory is "/".

    An existing pattern for the same path is updated, unless it is `never`. A new one follows the pattern of its nearest
    directory, or else comes first, so that all other patterns still override it. It is omitted if it changes nothing.
    """
    entries = list(existing.items())
    for path, value in sorted(values.items(), key=lambda item: item[0].lstrip("/")):
        index = _find_entry(entries, path)
        if index is not None:
            pattern, old_value = entries[index]
            if old_value != "never" and parse_informal_duration(old_value) != parse_informal_duration(value):
                entries[index] = pattern, value
            continue
        indexes = (_find_entry(entries, parent + "/") for parent in list_parents(path.rstrip("/")))
        parent_index = next((index for index in indexes if index is not None), None)
        if parent_index is None:
            entries.insert(0, (_to_pattern(path), value))
        elif entries[parent_index][1] not in ("never", value):
            # Skipping the patterns that sort before the new one keeps the table sorted.
            index = parent_index + 1
            while (
                index < len(entries) and "/" <= entries[index][0] < _to_pattern(path) and "*" not in entries[index][0]
            ):
                index += 1
            entries.insert(index, (_to_pattern(path), value))
    return dict(entries)


def _find_entry(entries: list[tuple[str, str]], path: str) -> int | None:
    """Return the index of the last pattern for exactly `path`, with or without its leading and trailing slash."""
    name = _to_pattern(path).strip("/")
    return next((index for index in reversed(range(len(entries))) if entries[index][0].strip("/") == name), None)


def _to_pattern(path: str) -> str:
    return "*" if path == "/" else "/" + _GLOB_CHARACTER.sub(r"\\\g<0>", path)


def _build_edits(value: str, concept: Concept) -> list[Edit]:
    key_paths = find_temporal_key_paths(concept.data)
    if "halfLife" in key_paths:
        old_value = get_nested(concept.data, *key_paths["halfLife"])
        return [] if old_value == value else [SetValue(key_paths["halfLife"], value)]
    if "model" not in key_paths:
        raise EditError("it no longer declares decay")
    *parent_path, model_key = key_paths["model"]
    return [SetValue((*parent_path, "half_life" if model_key == "decay_model" else "halfLife"), value)]
