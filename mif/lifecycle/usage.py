"""The `reinforce`, `feedback`, `pin` and `unpin` commands, which record usage in a concept's frontmatter.

They read only the named files, so their cost does not depend on the size of the bundle.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, get_args

from mif.config import Config
from mif.edit.operations import AppendItems, Edit, EditError, RemoveKeys, SetValue, build_key_removal
from mif.errors import UsageError
from mif.messages import format_choices, format_code
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, format_instant, parse_now_option
from mif.model.temporal import (
    RATING_KEY_PATH,
    RATINGS,
    USAGE_KEYS,
    find_temporal_key_paths,
    is_tombstone,
    validate_retention,
)
from mif.model.vocabulary import RETENTION_KEY_PATH, is_mnemonic_file, to_kebab_case
from mif.results import Action, ActionKind, ActionReport
from mif.storage import atomic
from mif.storage.batch import apply_to_files, select_named_concepts
from mif.syntax.data import JsonObject, KeyPath, get_nested, is_number
from mif.system.paths import PathLike
from mif.workspace.file_tree import FileTree
from mif.workspace.session import PathsOrBundle, Workspace
from mif.workspace.standalone import wrap_with_workspace

_PINNED_KEY_PATH = (*RETENTION_KEY_PATH, "pinned")
_SALIENCE_KEY_PATH = (*RETENTION_KEY_PATH, "salience")
_DEFAULT_SALIENCE = 1
_SALIENCE_DECIMALS = 6

FeedbackKind = Literal["helpful", "not-helpful", "stale", "wrong"]


def reinforce(
    workspace: Workspace,
    paths: PathsOrBundle,
    *,
    renew: bool = False,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
) -> ActionReport:
    """Record one use of each concept, which restarts its decay. `renew` also restarts its `ttl`."""
    timestamp = format_instant(parse_now_option(now))
    return _update_concepts(
        workspace,
        paths,
        root=root,
        dry_run=dry_run,
        action="reinforced",
        build_edits=partial(_build_reinforce_edits, timestamp=timestamp, renew=renew),
        format_detail=lambda data: f"accessCount {get_nested(data, *find_temporal_key_paths(data)['accessCount'])}",
    )


def feedback(
    workspace: Workspace,
    paths: PathsOrBundle,
    kind: FeedbackKind,
    *,
    root: PathLike | None = None,
    dry_run: bool = False,
) -> ActionReport:
    """Raise or lower each concept's salience by one step.

    `stale` and `wrong` set it to the minimum, and are stored as the concept's rating until it is rated `helpful`.
    """
    if kind not in get_args(FeedbackKind):
        raise UsageError(f"feedback must be {format_choices(get_args(FeedbackKind))}, not {format_code(kind)}")
    return _update_concepts(
        workspace,
        paths,
        root=root,
        dry_run=dry_run,
        action="rated",
        build_edits=partial(_build_feedback_edits, kind=kind),
        format_detail=_format_salience,
    )


def record_helpful_use(workspace: Workspace, path: str, *, now: NowOption) -> ActionReport:
    """Rate the concept at `path` as `helpful` and record one use of it, in a single write."""
    timestamp = format_instant(parse_now_option(now))

    def build_edits(config: Config, concept: Concept) -> list[Edit]:
        edits = _build_reinforce_edits(config, concept, timestamp=timestamp, renew=False)
        return edits + _build_feedback_edits(config, concept, kind="helpful")

    return _update_concepts(
        workspace,
        path,
        root=None,
        dry_run=False,
        action="rated",
        build_edits=build_edits,
        format_detail=_format_salience,
    )


def pin(
    workspace: Workspace, paths: PathsOrBundle, *, root: PathLike | None = None, dry_run: bool = False
) -> ActionReport:
    """Protect each concept from decay, archiving, compression and purging."""
    return _update_concepts(workspace, paths, root=root, dry_run=dry_run, action="pinned", build_edits=_build_pin_edits)


def unpin(
    workspace: Workspace, paths: PathsOrBundle, *, root: PathLike | None = None, dry_run: bool = False
) -> ActionReport:
    """Remove each concept's pin, and the parent mappings that contain nothing else."""
    return _update_concepts(
        workspace, paths, root=root, dry_run=dry_run, action="unpinned", build_edits=_build_unpin_edits
    )


def reject_tombstone(concept: Concept) -> None:
    """Raise `EditError` if `concept` is archived."""
    if is_tombstone(concept):
        raise EditError("it is archived; restore it first")


def build_decay_restart_edits(concept_path: str, data: JsonObject, timestamp: str) -> list[SetValue]:
    """Return the edit that sets `lastReinforced` to `timestamp`, or none if `data` has no `decay` mapping.

    A mnemonic file does not get the key unless it has it already.
    """
    existing_paths = find_temporal_key_paths(data)
    if "decay" not in existing_paths or type(get_nested(data, *existing_paths["decay"])) is not dict:
        return []
    if is_mnemonic_file(concept_path) and "lastReinforced" not in existing_paths:
        return []
    return [SetValue(existing_paths.get("lastReinforced", (*existing_paths["decay"], "lastReinforced")), timestamp)]


def _update_concepts(
    workspace: Workspace,
    paths: PathsOrBundle,
    *,
    root: PathLike | None,
    dry_run: bool,
    action: ActionKind,
    build_edits: Callable[[Config, Concept], Sequence[Edit]],
    format_detail: Callable[[JsonObject], str] = lambda _: "",
) -> ActionReport:
    """Apply `build_edits` to each named concept. `format_detail` gets the updated frontmatter, for the report."""

    def update_file(bundle: FileTree, path: str) -> Action:
        file = atomic.get_writable_file(bundle, path)
        updated, changed = atomic.update_concept_file(file, partial(build_edits, bundle.config), dry_run=dry_run)
        return Action(path, action if changed else "unchanged", format_detail(updated.data), changed=changed)

    selected = select_named_concepts(workspace, paths, root)
    report = ActionReport(dry_run=dry_run, skipped=selected.missing)
    for selection in selected.direct_selections:
        apply_to_files(workspace, selection, list(selection.files), partial(update_file, selection.bundle), report)
    return report


def _build_reinforce_edits(config: Config, concept: Concept, *, timestamp: str, renew: bool) -> list[Edit]:
    """Return the edits that record one use. A mnemonic file gets no optional key that it does not have yet."""
    reject_tombstone(concept)
    data = concept.data
    existing_paths = dict(find_temporal_key_paths(data))
    is_mnemonic = is_mnemonic_file(concept.path)
    key_paths = _get_usage_key_paths(existing_paths, is_mnemonic=is_mnemonic)

    access_count = get_nested(data, *key_paths["accessCount"]) or 0
    if not is_number(access_count) or access_count < 0 or access_count % 1:
        raise EditError(f"`accessCount` must be a whole number, not {format_code(access_count)}")
    edits: list[Edit] = [
        SetValue(key_paths["lastAccessed"], timestamp),
        SetValue(key_paths["accessCount"], int(access_count) + 1),
    ]
    if renew:
        edits.append(SetValue(key_paths["recordedAt"], timestamp))

    edits += build_decay_restart_edits(concept.path, data, timestamp)

    max_event_count = config.reinforce.history
    if max_event_count and (not is_mnemonic or "reinforcementHistory" in existing_paths):
        history_path = key_paths["reinforcementHistory"]
        event = {"timestamp": timestamp, "event": "renewed" if renew else "reinforced"}
        edits.append(AppendItems(history_path, [event]))
        history = get_nested(data, *history_path)
        if type(history) is list and len(history) >= max_event_count:
            edits.append(RemoveKeys(history_path, tuple(range(len(history) - max_event_count + 1))))
    return edits


def _get_usage_key_paths(existing_paths: dict[str, KeyPath], *, is_mnemonic: bool) -> dict[str, KeyPath]:
    """Return the key path at which to write each usage key.

    An existing key is updated in place, even in snake_case, so that two spellings never conflict. A new key is in
    snake_case only in a mnemonic file that already uses that style.
    """
    use_snake_case = is_mnemonic and any("_" in str(key_path[-1]) for key_path in existing_paths.values())
    default_paths: dict[str, KeyPath] = {
        name: ("temporal", to_kebab_case(name).replace("-", "_") if use_snake_case else name) for name in USAGE_KEYS
    }
    return default_paths | existing_paths


def _build_feedback_edits(config: Config, concept: Concept, *, kind: FeedbackKind) -> list[Edit]:
    reject_tombstone(concept)
    for key_path, message in validate_retention(get_nested(concept.data, *RETENTION_KEY_PATH)):
        if key_path == ("salience",):
            raise EditError(message)
    settings = config.feedback
    if kind in RATINGS:
        salience = settings.min
    else:
        stored_salience = get_nested(concept.data, *_SALIENCE_KEY_PATH)
        salience = _DEFAULT_SALIENCE if stored_salience is None else stored_salience
        salience += settings.step if kind == "helpful" else -settings.step
        salience = min(max(salience, settings.min), settings.max)
    edits: list[Edit] = [SetValue(_SALIENCE_KEY_PATH, round(float(salience), _SALIENCE_DECIMALS))]
    if kind in RATINGS:
        edits.append(SetValue(RATING_KEY_PATH, kind))
    elif kind == "helpful" and get_nested(concept.data, *RATING_KEY_PATH) is not None:
        edits.append(RemoveKeys(RETENTION_KEY_PATH, RATING_KEY_PATH[-1:]))
    return edits


def _format_salience(data: JsonObject) -> str:
    return f"salience {get_nested(data, *_SALIENCE_KEY_PATH):g}"


def _build_pin_edits(config: Config, concept: Concept) -> list[Edit]:
    return [SetValue(_PINNED_KEY_PATH, value=True)]


def _build_unpin_edits(config: Config, concept: Concept) -> list[Edit]:
    if get_nested(concept.data, *_PINNED_KEY_PATH) is None:
        return []
    return [build_key_removal(concept.data, _PINNED_KEY_PATH)]


standalone_feedback = wrap_with_workspace(feedback)
standalone_pin = wrap_with_workspace(pin)
standalone_reinforce = wrap_with_workspace(reinforce)
standalone_unpin = wrap_with_workspace(unpin)
