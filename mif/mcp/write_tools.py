"""Implement the tools that modify a bundle. They are available only with `mif mcp --write`.

The docstring and parameter annotations of each tool are sent to the agent, which selects tools by them. Parameter names
are public API, even where they shadow a builtin.
"""

import posixpath
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field

from mif.authoring import commands
from mif.authoring.creation import ConceptDraft, ConceptExistsError, create_concept
from mif.authoring.editor import normalize_body
from mif.authoring.namespaces import is_local_location
from mif.authoring.review import review
from mif.authoring.targets import LiteralTarget
from mif.authoring.values import KeyChanges, parse_key_path
from mif.config import ConceptType, HalfLives
from mif.edit.operations import EditError, SetValue, apply_edit_to_data
from mif.errors import MifError, UsageError
from mif.fulltext.results import Hit
from mif.fulltext.similarity import find_similar_concepts
from mif.lifecycle.archive import archive
from mif.lifecycle.restore import restore
from mif.lifecycle.usage import FeedbackKind, feedback, record_helpful_use, reinforce
from mif.mcp import replies
from mif.mcp.access import AccessScope, ConceptNotFoundError
from mif.mcp.concept_status import read_concept_status
from mif.mcp.file_names import generate_file_names, is_reserved_name
from mif.mcp.read_tools import ConceptName, build_search_hit
from mif.messages import format_code, format_count
from mif.model.concept import Concept
from mif.model.datetimes import format_instant, parse_instant, resolve_wall_time
from mif.model.okf import ACTOR_PATTERN
from mif.model.privacy import has_local_directory, is_local_concept
from mif.model.targets import is_external_target
from mif.model.temporal import get_rating, is_pinned
from mif.model.vocabulary import URN_PREFIX, derive_namespace_suffix
from mif.refactor.move import move
from mif.results import ActionReport
from mif.storage.atomic import get_writable_file
from mif.storage.undo_log import rollback_on_error
from mif.syntax.data import JsonObject
from mif.syntax.yaml_emitter import emit_document

_MAX_NOTES = 10
# Those of the `tiers` policy. The defaults of `[decay.half-lives]` would archive an unused fact after 100 days.
_MEMORY_HALF_LIVES = HalfLives(semantic="P720D", procedural="P1800D", episodic="P180D")

# These are not `type` statements, which would change the input schemas that pydantic generates.
_RelationshipType = Annotated[
    str,
    Field(description="For example relates-to, derived-from, part-of, uses, implements or conflicts-with."),
]
_Target = Annotated[str, Field(description="A concept's path, id or alias, or a URL.")]
_Summary = Annotated[str | None, Field(description="One or two sentences, at most 500 characters.")]


class Relationship(BaseModel):
    """A relationship from the new concept to a target."""

    type: _RelationshipType
    target: _Target


class WriteTools:
    """The tools that modify files. None of them creates a file that `scope` would not expose."""

    def __init__(self, scope: AccessScope) -> None:
        self._scope = scope
        self._workspace = scope.workspace
        self._now = scope.now
        self._cache = scope.cache

    def remember(
        self,
        title: Annotated[str, Field(description="A few words that state the content.")],
        body: Annotated[str, Field(description="Self-contained Markdown, with explicit names and dates.")],
        type: Annotated[
            ConceptType, Field(description="semantic: a fact or preference. episodic: an event. procedural: a how-to.")
        ] = "semantic",
        tags: list[str] | None = None,
        summary: _Summary = None,
        links: list[Relationship] | None = None,
        supersedes: Annotated[str | None, Field(description="An existing concept that this one replaces.")] = None,
        permanent: Annotated[bool, Field(description="Never decay. By default a concept decays unless used.")] = False,
        ttl: Annotated[str | None, Field(description="Time until it expires, in ISO 8601, such as P30D.")] = None,
        valid_from: Annotated[
            str | None, Field(description="When it began to hold or happened, such as 2026-01-31. Defaults to now.")
        ] = None,
        folder: Annotated[str | None, Field(description="The directory for the file. Defaults to `type`.")] = None,
        namespace: Annotated[str | None, Field(description="By default, derived from `type` and `folder`.")] = None,
    ) -> replies.RememberReply:
        """Store one fact, event or how-to as a new concept. Never overwrites a file.

        The reply lists `similar` concepts; if the new one replaces one of them, call `supersede`. To correct a mistake
        in an existing concept, use `update` instead.
        """
        scope = self._scope
        title = " ".join(title.split())
        if not title:
            raise UsageError("`title` is empty; pass a few words that state the content")
        normalize_body(body)  # Raises if the body is invalid.
        self._require_not_local({"namespace": namespace}, body)
        directory = scope.normalize_path(folder or type)
        self._require_shared_directory(directory, check_siblings=bool(folder) and not namespace)
        superseded_path = None if supersedes is None else scope.resolve_concept_path(supersedes)
        has_local_siblings = False
        if not namespace and not scope.include_local:
            has_local_siblings = is_local_location(self._workspace, directory, check_siblings=True)
            # Otherwise the namespace is inferred from the concepts in the directory, which may be local.
            namespace = _derive_namespace(type, directory)
        values: JsonObject = {"extensions.retention.pinned": True} if permanent else {}
        if valid_from is not None:
            values["temporal.validFrom"] = self._normalize_valid_from(valid_from, supersedes=supersedes is not None)
        draft = ConceptDraft(
            type=type,
            title=title,
            summary=summary,
            namespace=namespace,
            tags=tags or (),
            body=body,
            decay=not permanent,
            default_half_lives=_MEMORY_HALF_LIVES,
            ttl=ttl,
            links=[(link.type, self._resolve_target(link.target)) for link in links or ()],
            values=values,
        )
        # Search before writing, so that the new concept does not match itself.
        similar_hits = self._find_similar(title, body)
        if superseded_path is not None:
            self._require_supersedable(superseded_path)
        with rollback_on_error() as undo_log:
            try:
                report = self._create_with_unique_name(directory, draft)
                path = report.actions[0].path
                if superseded_path is not None:
                    self._supersede_into_report(superseded_path, path, report)
            except MifError:
                self._workspace.refresh(undo_log.rollback())
                raise
        if not scope.is_accessible_file(path):
            report.notes.append("This path is excluded or git-ignored, so no tool will find it; pass another `folder`.")
        if has_local_siblings:
            report.notes.append("It is shared, unlike the concepts near it: this server writes no `_local` concepts.")
        reply = self._build_reply(report)
        similar = [build_search_hit(hit) for hit in similar_hits if hit.path != superseded_path]
        return replies.RememberReply(path=path, similar=similar, changes=reply.changes, notes=reply.notes)

    def update(
        self,
        path: ConceptName,
        title: str | None = None,
        body: Annotated[str | None, Field(description="Replaces the entire body. Relationships are kept.")] = None,
        summary: _Summary = None,
        tags: Annotated[
            list[str] | None, Field(description="Replaces all existing tags. `unset` removes them.")
        ] = None,
        set: Annotated[
            dict[str, Any] | None, Field(description='Other frontmatter by dotted key, as in {"temporal.ttl": "P90D"}.')
        ] = None,
        unset: Annotated[list[str] | None, Field(description="Dotted frontmatter keys to remove.")] = None,
    ) -> replies.ChangeReply:
        """Correct or extend a concept in place. A replaced body is saved in the archive for the user.

        If a fact has changed, call `remember` with `supersedes` instead, which keeps the old concept.
        """
        named_values = {"title": title, "summary": summary, "tags": tags}
        values = {key: value for key, value in named_values.items() if value is not None} | (set or {})
        if any(parse_key_path(key)[0] == "relationships" for key in (*values, *(unset or ()))):
            raise UsageError("`update` cannot change relationships; call `link` instead")
        self._require_not_local(values, body)
        path = self._scope.resolve_concept_path(path)
        concept = self._read_concept(path)
        report = commands.set(
            self._workspace,
            path,
            values,
            unset=unset or (),
            body=body,
            save_body=True,
            now=self._now,
            cache=self._cache,
        )
        if rating := get_rating(concept):
            report.notes.append(f"It is still rated {rating}; if it is correct now, call `feedback` with helpful.")
        return self._build_reply(report)

    def link(
        self,
        path: ConceptName,
        type: _RelationshipType,
        target: _Target,
        remove: Annotated[bool, Field(description="Remove this relationship instead of adding it.")] = False,
    ) -> replies.ChangeReply:
        """Add a relationship from the concept at `path` to `target`. This counts as a use of the target."""
        path = self._scope.resolve_concept_path(path)
        if remove:
            target = self._resolve_target_to_remove(path, target)
            report = commands.unlink(self._workspace, path, type, target, now=self._now, cache=self._cache)
        else:
            target = self._resolve_target(target)
            report = commands.link(self._workspace, path, type, target, now=self._now, cache=self._cache)
        return self._build_reply(report)

    def supersede(self, old: ConceptName, new: ConceptName) -> replies.ChangeReply:
        """Mark the concept `old` as replaced by the concept `new`. `old` is kept, but `search` omits it by default."""
        old_path = self._scope.resolve_concept_path(old)
        new_path = self._scope.resolve_concept_path(new)
        report = commands.supersede(self._workspace, old_path, new_path, now=self._now, cache=self._cache)
        return self._build_reply(report)

    def reinforce(
        self, path: ConceptName, renew: Annotated[bool, Field(description="Also restart its `ttl`.")] = False
    ) -> replies.ChangeReply:
        """Record that a concept was used or confirmed, which counteracts its decay. `read` does this automatically."""
        path = self._scope.resolve_concept_path(path)
        return self._build_reply(reinforce(self._workspace, path, renew=renew, now=self._now))

    def feedback(self, path: ConceptName, kind: FeedbackKind) -> replies.ChangeReply:
        """Rate a concept after using it. The `kind` helpful counts as a use; the other kinds weaken the concept.

        After wrong or stale, `search` marks the concept and ranks it last, until it is rated helpful.
        """
        path = self._scope.resolve_concept_path(path)
        if kind == "helpful":
            return self._build_reply(record_helpful_use(self._workspace, path, now=self._now))
        return self._build_reply(feedback(self._workspace, path, kind))

    def review(
        self,
        path: ConceptName,
        by: Annotated[str, Field(description="Your name as an agent, such as name/version.")] = "mcp",
        until: Annotated[str | None, Field(description="When it expires next. Required if it has expired.")] = None,
    ) -> replies.ChangeReply:
        """Record that you compared a page with its sources and found it correct, so that it is no longer stale.

        Do not call it for a page that you only read. If the page is wrong, call `update` instead.
        """
        name = by.strip() or "mcp"
        # OKF consumers trust a person's verification more than a program's.
        if name.lower().startswith(("human:", "team:", "@")):
            raise UsageError("`by` names the agent; a person records their own review with `mif review`")
        actor = name if ACTOR_PATTERN.fullmatch(name) else f"process:{name}"
        path = self._scope.resolve_concept_path(path)
        return self._build_reply(review(self._workspace, path, by=actor, until=until, now=self._now))

    def archive(self, path: ConceptName) -> replies.ChangeReply:
        """Archive (forget) a concept that is no longer needed. `search` omits it by default; `restore` undoes this."""
        path = self._scope.resolve_concept_path(path)
        if not is_pinned(self._read_concept(path)) and read_concept_status(self._scope, path).load_weak_original():
            # `search` returns a concept that was archived as weak, so it must be archived again with another reason.
            self._build_reply(restore(self._workspace, path, now=self._now))
        return self._build_reply(archive(self._workspace, path, now=self._now))

    def restore(self, path: ConceptName) -> replies.ChangeReply:
        """Restore the full text of an archived or compressed concept. To find one, call `search` with `all` set."""
        path = self._scope.resolve_concept_path(path)
        return self._build_reply(restore(self._workspace, path, now=self._now))

    def move(
        self, path: ConceptName, destination: Annotated[str, Field(description="The new path, ending in .md.")]
    ) -> replies.ChangeReply:
        """Rename a concept's file, or move it to another directory. All links to it are rewritten."""
        old_path = self._scope.resolve_concept_path(path)
        new_path = self._scope.normalize_path(destination)
        old_name = posixpath.basename(old_path)
        new_name = posixpath.basename(new_path)
        if not new_path.endswith(".md"):
            example = posixpath.join(new_path, old_name)
            raise UsageError(f"`destination` must be a file path ending in .md, such as {format_code(example)}")
        if is_reserved_name(new_name) and new_name != old_name:
            raise UsageError(f"{format_code(new_name)} is reserved by MIF, Windows or agents; use another file name")
        self._scope.require_not_excluded(new_path)
        new_directory = posixpath.dirname(new_path)
        enters_local_directory = new_directory != posixpath.dirname(old_path) and has_local_directory(new_directory)
        if enters_local_directory and not self._scope.include_local:
            raise UsageError("this server does not read or write `_local` concepts; pass another `destination`")
        preview = move(self._workspace, old_path, new_path, dry_run=True, cache=self._cache)
        if any(file.path.startswith("../") for file in preview.rewritten):
            raise UsageError("the concept cannot be moved, because a file outside of the root refers to it")
        report = move(self._workspace, old_path, new_path, cache=self._cache)
        inaccessible_paths = self._scope.get_inaccessible_paths()
        rewritten_count = sum(file.path not in inaccessible_paths for file in report.rewritten)
        change = replies.ChangeEntry(
            path=report.moves[0].destination,
            action="moved",
            detail=f"from {old_path}; rewrote {format_count(rewritten_count, 'file')}",
        )
        return replies.ChangeReply(changes=[change], notes=self._scope.redact_messages(report.notes))

    def _build_reply(self, report: ActionReport) -> replies.ChangeReply:
        """Convert `report` to a reply. Raise `MifError` if a file was skipped."""
        if report.skipped:
            skipped = report.skipped[0]
            raise MifError(f"{skipped.path} was not changed: {skipped.reason}")
        notes = list(dict.fromkeys(self._scope.redact_messages(report.notes)))
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"call `check` to see {format_count(len(notes) - _MAX_NOTES, 'more warning')}"]
        changes = [
            replies.ChangeEntry(path=action.path, action=action.action, detail=action.detail)
            for action in report.actions
        ]
        return replies.ChangeReply(changes=changes, notes=notes)

    def _read_concept(self, path: str) -> Concept:
        selection, bundle_path = self._scope.find_concept(path)
        return selection.bundle.read_concept(bundle_path)

    def _normalize_valid_from(self, valid_from: str, *, supersedes: bool) -> str:
        """Return `valid_from` as a timestamp. Raise `UsageError` if it is invalid or leaves no current concept."""
        seconds = parse_instant(valid_from)
        if seconds is None:
            raise UsageError(
                f"`valid_from` must be a date or a time such as 2026-01-31T12:00:00Z, not {format_code(valid_from)}"
            )
        if supersedes and seconds > resolve_wall_time(self._now):
            raise UsageError(
                "`valid_from` is in the future, but `supersedes` takes effect now; omit `supersedes`, "
                "and call `update` to set `temporal.validUntil` of the old concept"
            )
        return format_instant(seconds)

    def _resolve_target(self, target: str) -> str:
        """Return the path of the concept `target`, with any fragment, or a `LiteralTarget` for a URL.

        A URL must be literal: otherwise the command could resolve it as the path or alias of an inaccessible file.
        """
        with suppress(ConceptNotFoundError):
            return self._scope.resolve_concept_path(target)
        name, hash_sign, fragment = target.partition("#")
        if hash_sign:
            with suppress(ConceptNotFoundError):
                return f"{self._scope.resolve_concept_path(name)}#{fragment}"
        if is_external_target(target) and not target.startswith(URN_PREFIX):
            return LiteralTarget(target)
        return self._scope.resolve_concept_path(target)  # Raises the error for the complete `target`.

    def _resolve_target_to_remove(self, source_path: str, target: str) -> str:
        """Resolve `target`, also accepting a missing or inaccessible one exactly as the source concept has it."""
        try:
            return self._resolve_target(target)
        except UsageError:
            relationships = self._read_concept(source_path).relationships
            if not any(existing_target == target for _, _, existing_target in relationships):
                raise
            return LiteralTarget(target)

    def _require_shared_directory(self, directory: str, *, check_siblings: bool) -> None:
        """Raise `UsageError` if a new concept in `directory` would be local on a server that hides local concepts."""
        if self._scope.include_local:
            return
        if is_local_location(self._workspace, directory, check_siblings=check_siblings):
            raise UsageError("this server does not read or write `_local` concepts; pass another `folder`")

    def _require_not_local(self, values: dict[str, Any], body: str | None) -> None:
        """Raise `UsageError` if `values` or `body` would make a concept local on a server that hides local concepts."""
        data: JsonObject = {}
        for key_path, value in KeyChanges(values).assignments.items():
            apply_edit_to_data(SetValue(tuple(map(str, key_path)), value), data)
        text = emit_document({"type": "semantic"} | data, body or "")
        if not self._scope.include_local and is_local_concept(Concept("", text.encode(errors="replace"))):
            raise UsageError("this server does not read or write `_local` concepts; use another namespace")

    def _find_similar(self, title: str, body: str) -> list[Hit]:
        if self._scope.is_empty():
            return []
        return find_similar_concepts(
            self._workspace, title, body, local=self._scope.include_local, now=self._now, cache=self._cache
        )

    def _create_with_unique_name(self, directory: str, draft: ConceptDraft) -> ActionReport:
        """Create the concept in `directory`, under the first generated file name that is unused."""
        file_names = generate_file_names(str(draft.title))
        while True:
            path = posixpath.join(directory, next(file_names))
            self._scope.require_not_excluded(path)
            with suppress(ConceptExistsError):
                return create_concept(self._workspace, path, draft, now=self._now, cache=self._cache)

    def _require_supersedable(self, path: str) -> None:
        """Raise `MifError` if the concept at `path` cannot be written, before its successor is created."""
        selection, bundle_path = self._scope.find_concept(path)
        try:
            get_writable_file(selection.bundle, bundle_path)
        except EditError as error:
            raise _build_supersede_error(path, str(error)) from None

    def _supersede_into_report(self, old_path: str, new_path: str, report: ActionReport) -> None:
        """Supersede `old_path` and extend `report`. Raise `MifError` if a file is skipped."""
        result = commands.supersede(self._workspace, old_path, new_path, now=self._now, cache=self._cache)
        if result.skipped:
            raise _build_supersede_error(old_path, result.skipped[0].reason)
        report.actions += result.actions
        report.notes += result.notes


def _build_supersede_error(path: str, reason: str) -> MifError:
    return MifError(f"nothing was written, because {path} cannot be superseded: {reason}; omit `supersedes`")


def _derive_namespace(concept_type: ConceptType, directory: str) -> str:
    """Return the default namespace in `directory`: `_semantic/db` for both `semantic/db` and `db`."""
    if directory.partition("/")[0] == concept_type:
        directory = directory.removeprefix(concept_type)
    return f"_{concept_type}{derive_namespace_suffix(directory)}"
