"""The `new` command, which builds a concept from a draft, validates it, and writes it to a new file."""

import os
import tomllib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct, field

from mif.authoring.cycle_guard import has_supersessions
from mif.authoring.editor import ConceptEditor, normalize_body
from mif.authoring.mirrors import sync_mirrors
from mif.authoring.namespaces import infer_namespace
from mif.authoring.targets import normalize_relationship_type
from mif.authoring.values import KeyChanges
from mif.config import ConceptType, HalfLives
from mif.edit.operations import EditError, SetValue, apply_edit_to_data
from mif.errors import MifError, UsageError
from mif.messages import describe_error, format_argument, format_choices, format_code
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, parse_now_option
from mif.model.privacy import derive_local_namespace, has_local_directory, is_local_namespace
from mif.model.targets import get_directory_prefix
from mif.model.vocabulary import CONCEPT_TYPES, RESERVED_FILES, sort_frontmatter_keys
from mif.results import Action, ActionReport
from mif.spec.conformance import build_level_defaults
from mif.storage import atomic
from mif.storage.access import require_writable_concepts
from mif.storage.limits import require_content_within_limits, require_depth_within_limit
from mif.syntax.data import JsonObject, get_nested
from mif.syntax.markdown_parser import escape_link_label
from mif.syntax.yaml_emitter import emit_document
from mif.system.cache import CacheOption
from mif.system.paths import (
    PathLike,
    Strings,
    casefold_path,
    get_relative_path,
    is_inside_resolved,
    iter_ancestors,
    to_string_tuple,
)
from mif.system.roots import CONFIG_FILE
from mif.workspace.discovery import resolve_root, resolve_root_argument
from mif.workspace.file_tree import FileFilter, FileTree
from mif.workspace.local_directories import is_root_in_local_directory
from mif.workspace.namespace_style import detect_root_prefix
from mif.workspace.session import Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace

_MIN_CONFORMANCE_LEVEL = 2
# The conformance level that requires `provenance.sourceType`.
_PROVENANCE_LEVEL = 3
_SOURCE_TYPE = "user_explicit"


class ConceptExistsError(UsageError):
    """A file already exists at the path of the new concept."""


class ConceptDraft(Struct):
    """The content of a new concept. The fields are the parameters of `new`, except for `default_half_lives`.

    With `decay`, `default_half_lives` applies to the types for which mif.toml sets no half-life.
    """

    type: ConceptType = "semantic"
    title: str | None = None
    summary: str | None = None
    namespace: str | None = None
    tags: Sequence[str] = ()
    body: str | None = None
    decay: bool = False
    half_life: str | timedelta | None = None
    default_half_lives: HalfLives = field(default_factory=HalfLives)
    ttl: str | timedelta | None = None
    links: Sequence[tuple[str, PathLike]] = ()
    values: Mapping[str, Any] = field(default_factory=dict)


def new(
    workspace: Workspace,
    path: PathLike,
    type: ConceptType = "semantic",
    *,
    title: str | None = None,
    summary: str | None = None,
    namespace: str | None = None,
    tags: Strings = (),
    body: str | None = None,
    decay: bool = False,
    half_life: str | timedelta | None = None,
    ttl: str | timedelta | None = None,
    links: Iterable[tuple[str, PathLike]] | Mapping[str, PathLike] = (),
    values: Mapping[str, Any] | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> str:
    """Create a concept at the bundle's conformance level, at least level 2, and return its path.

    `namespace` defaults to that of the other concepts in the directory. `decay` adds the default decay for the type,
    and `half_life` a custom one. `links` has pairs of a relationship type and a target. `values` sets any other
    keys, as in `set`.
    """
    draft = ConceptDraft(
        type=type,
        title=title,
        summary=summary,
        namespace=namespace,
        tags=to_string_tuple(tags),
        body=body,
        decay=decay,
        half_life=half_life,
        ttl=ttl,
        links=list(links.items() if isinstance(links, Mapping) else links),
        values=values or {},
    )
    report = create_concept(workspace, path, draft, root=root, now=now, dry_run=dry_run, cache=cache)
    return report.actions[0].path


def create_concept(
    workspace: Workspace,
    path: PathLike,
    draft: ConceptDraft,
    *,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
    cache: CacheOption = True,
) -> ActionReport:
    """Write `draft` to `path`, and reinforce the concepts that it cites. The first action is the creation.

    Raises `ConceptExistsError` if a file exists at `path`, and `UsageError` if the concept would be invalid.
    """
    file = _resolve_new_file(workspace, path)
    selection, concept_path = _locate_bundle(workspace, file, root)
    report = ActionReport(dry_run=dry_run)
    editor = ConceptEditor(workspace, selection, edit_time=parse_now_option(now), cache=cache, report=report)
    _require_reachable(selection, concept_path)
    # This guard must run before the validation, which would replace an existing overlay.
    atomic.get_writable_file(selection.bundle, concept_path)
    try:
        concept = _build_concept(draft, editor, concept_path)
        require_content_within_limits(file, concept.encode())
    except EditError as error:
        raise UsageError(str(error)) from None
    has_generated_id = "id" not in draft.values
    may_close_cycle = has_supersessions(concept) or not has_generated_id
    with editor.cycle_guard.lock(enabled=may_close_cycle and not dry_run):
        try:
            editor.cycle_guard.reject_cycle(None, concept, has_generated_id=has_generated_id)
            report.notes += editor.validator.validate_change(None, concept, has_generated_id=has_generated_id)
        except EditError as error:
            raise UsageError(str(error)) from None
        require_writable_concepts(selection.bundle, concept)
        if not dry_run:
            _write_new_file(workspace, file, concept)
    report.record(Action(workspace.get_display_path(file), "created"))
    editor.reinforce_cited(None, concept)
    return report


def build_default_concept(root: str, path: str, concept_type: ConceptType) -> Concept:
    """Return the concept that `new` would write at `path` given only a type. Does not walk the bundle."""
    workspace = Workspace(root)
    selection = Selection(workspace.open_bundle(root, FileFilter(only_files=())), root, root)
    editor = ConceptEditor(workspace, selection, edit_time=parse_now_option(None), cache=False, report=ActionReport())
    return _build_concept(ConceptDraft(type=concept_type), editor, path)


def _resolve_new_file(workspace: Workspace, path: PathLike) -> str:
    """Return the absolute `.md` path for `path`. Raises `UsageError` if a concept cannot be created there."""
    absolute_path = workspace.get_absolute_path(path)
    file = absolute_path.removesuffix(".md") + ".md"
    name = os.path.basename(file)
    if name in RESERVED_FILES or name.startswith(".") or os.path.isdir(absolute_path):
        raise UsageError(
            f"{workspace.get_display_path(path)} cannot be a concept: use a file name other than index.md and log.md"
        )
    if workspace.is_confined and not is_inside_resolved(file, workspace.base_directory):
        raise UsageError(f"{workspace.get_display_path(file)} is not inside the root")
    nearest_existing = next(filter(os.path.lexists, iter_ancestors(file)))
    if nearest_existing == file:
        raise ConceptExistsError(f"{workspace.get_display_path(file)} exists already")
    if not os.path.isdir(nearest_existing):
        raise UsageError(f"{workspace.get_display_path(nearest_existing)} exists already")
    _reject_equivalent_name(workspace, file, nearest_existing)
    return file


def _reject_equivalent_name(workspace: Workspace, file: str, directory: str) -> None:
    """Raise `UsageError` if the entry that `file` adds to `directory` exists in another case or Unicode form."""
    name, _, remainder = get_relative_path(file, directory).partition("/")
    folded_name = casefold_path(name)
    try:
        existing_names = os.listdir(directory)
    except OSError as error:
        raise UsageError(f"{workspace.get_display_path(directory)} cannot be read: {describe_error(error)}") from None
    for existing_name in existing_names:
        # The identical name means that another writer has just created it, which the write handles.
        if existing_name != name and casefold_path(existing_name) == folded_name:
            display_path = workspace.get_display_path(os.path.join(directory, existing_name))
            error_type = UsageError if remainder else ConceptExistsError
            raise error_type(f"{display_path} exists already, and is the same name on macOS and Windows")


def _locate_bundle(workspace: Workspace, file: str, root: PathLike | None) -> tuple[Selection, str]:
    """Return the bundle of `file`, and its path in that bundle. If no root is found, the file is standalone."""
    directory = os.path.realpath(os.path.dirname(file))
    explicit_root = resolve_root_argument(workspace, root)
    if explicit_root and not is_inside_resolved(directory, explicit_root):
        root_argument = format_argument("root", workspace.get_display_path(explicit_root))
        raise UsageError(f"{workspace.get_display_path(file)} is not inside {root_argument}")
    fallback_roots = [workspace.base_directory] if workspace.is_confined else []
    root_directory, _ = resolve_root(directory, explicit_root, fallback_roots)
    name = os.path.basename(file)
    if root_directory:
        bundle = workspace.open_bundle(root_directory)
    else:
        bundle = workspace.open_bundle(directory, FileFilter(only_files=(name,)))
    selection = Selection(bundle, bundle.root, workspace.base_directory)
    return selection, get_relative_path(os.path.join(directory, name), bundle.root)


def _require_reachable(selection: Selection, path: str) -> None:
    """Raise `UsageError` if `path` is nested too deeply in its bundle or, if it has none, in the base directory."""
    if selection.bundle.is_standalone:
        path = selection.get_display_path(path).rpartition("../")[2]
    try:
        require_depth_within_limit(path)
    except EditError as error:
        raise UsageError(str(error)) from None


def _write_new_file(workspace: Workspace, file: str, concept: Concept) -> None:
    """Create `file` and its parents. Raises `ConceptExistsError` if another writer created it first."""
    try:
        atomic.create_file(file, concept.encode())
    except OSError as error:
        if os.path.lexists(file) and isinstance(error, FileExistsError):
            raise ConceptExistsError(f"{workspace.get_display_path(file)} exists already") from None
        raise MifError(f"cannot write {workspace.get_display_path(file)}: {describe_error(error)}") from None
    workspace.refresh(file)


def _build_concept(draft: ConceptDraft, editor: ConceptEditor, path: str) -> Concept:
    """Return the concept for `draft`, with its mirrors. The default body is the title as a heading."""
    data = _build_frontmatter(draft, editor, path)
    if draft.body and draft.body.strip():
        body = normalize_body(draft.body)
    else:
        body = f"\n# {escape_link_label(_get_title(draft, path))}\n"
    empty_concept = Concept.from_data(path, {}, "")
    body = sync_mirrors(empty_concept, data, body, lambda target: editor.get_mirror_label(target, path))
    try:
        path.encode()  # Raises for the surrogates in a file name that is not UTF-8.
        return Concept(path, emit_document(data, body).encode())
    except UnicodeError:
        raise UsageError("the name, title, tags or body are not valid UTF-8") from None


def _get_title(draft: ConceptDraft, path: str) -> str:
    """Return the title of `draft`, or one derived from the file name."""
    words = path.rpartition("/")[2].removesuffix(".md").replace("-", " ").replace("_", " ")
    return str(draft.title or draft.values.get("title") or words[:1].upper() + words[1:])


def _build_frontmatter(draft: ConceptDraft, editor: ConceptEditor, path: str) -> JsonObject:
    """Return the frontmatter for `draft`. `draft.values` overrides the other fields."""
    concept_type = draft.values.get("type", draft.type)
    if concept_type not in CONCEPT_TYPES:
        raise UsageError(f"`type` must be {format_choices(CONCEPT_TYPES)}, not {format_code(concept_type)}")
    data: JsonObject = {
        "id": str(uuid.uuid4()),
        "type": concept_type,
        "created": editor.timestamp,
        "modified": editor.timestamp,
        "title": _get_title(draft, path),
        "temporal": {"validFrom": editor.timestamp},
    }
    for values in (_build_optional_values(draft, editor, path, concept_type), draft.values):
        for edit in KeyChanges(values).build_edits(data):
            apply_edit_to_data(edit, data)

    _enforce_local_namespace(data, editor, path)
    level = max(editor.bundle.config.level or 0, _MIN_CONFORMANCE_LEVEL)
    # In the directory layout of the MIF specification, `semantic/x` has the namespace `_semantic/x`.
    path_without_type = path.removeprefix(f"{concept_type}/").removeprefix(f"_{concept_type}/")
    root_prefix = "_" if "namespace" in data else detect_root_prefix(editor.bundle)
    defaults = build_level_defaults(data, level, path_without_type, _SOURCE_TYPE, root_prefix=root_prefix)
    for key_path, value in defaults.items():
        apply_edit_to_data(SetValue(key_path, value), data)
    provenance = data.get("provenance")
    if level >= _PROVENANCE_LEVEL and type(provenance) is dict:
        data["provenance"] = {"sourceType": _SOURCE_TYPE} | provenance
    return sort_frontmatter_keys(data)


def _enforce_local_namespace(data: JsonObject, editor: ConceptEditor, path: str) -> None:
    """Set a local namespace in `data` if `path` is below a directory named `_local…`."""
    directory = get_directory_prefix(path)
    if is_local_namespace(data.get("namespace")):
        return
    if has_local_directory(directory) or is_root_in_local_directory(
        editor.bundle.root, editor.workspace.base_directory
    ):
        namespace = derive_local_namespace(directory)
        if "namespace" in data:
            editor.report.notes.append(
                f"it is below a `_local` directory, so its namespace is {format_code(namespace)} "
                f"instead of {format_code(data['namespace'])}"
            )
        data["namespace"] = namespace


def _build_optional_values(draft: ConceptDraft, editor: ConceptEditor, path: str, concept_type: str) -> JsonObject:
    """Return the optional fields of `draft` that have a value, by dotted key, without duplicate tags or links."""
    resolver = editor.create_target_resolver(path)
    links = dict.fromkeys(
        (normalize_relationship_type(relationship_type), resolver.format_target(target))
        for relationship_type, target in draft.links
    )
    half_life = draft.half_life
    if half_life is None and draft.decay:
        half_life = _get_half_life(editor.bundle, concept_type, draft.default_half_lives)
    values = {
        "namespace": draft.namespace or infer_namespace(editor.bundle, get_directory_prefix(path), concept_type),
        "summary": draft.summary,
        "tags": list(dict.fromkeys(draft.tags)) or None,
        "temporal.ttl": draft.ttl,
        "temporal.decay.model": None if half_life is None else "exponential",
        "temporal.decay.halfLife": half_life,
        "relationships": [{"type": relationship_type, "target": target} for relationship_type, target in links] or None,
    }
    return {key: value for key, value in values.items() if value is not None}


def _get_half_life(tree: FileTree, concept_type: str, defaults: HalfLives) -> str:
    """Return the half-life that mif.toml sets for `concept_type`, else that of `defaults`."""
    configured: str = getattr(tree.config.decay.half_lives, concept_type)
    # `Config` does not distinguish a missing setting from one that equals its default.
    raw = tree.read_raw(CONFIG_FILE)
    settings = tomllib.loads(raw.decode("utf-8-sig")) if isinstance(raw, bytes) else {}
    return configured if get_nested(settings, "decay", "half-lives", concept_type) else getattr(defaults, concept_type)


standalone_new = wrap_with_workspace(new)
