"""Implement the tools that search and read a bundle.

The docstring and parameter annotations of each tool are sent to the agent, which selects tools by them. Parameter names
are public API, even where they shadow a builtin.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from pydantic import Field

from mif.edit.repair import try_repair_concept
from mif.errors import UsageError
from mif.freshness.results import PageFreshness
from mif.freshness.stale import stale
from mif.fulltext.results import Hit
from mif.fulltext.search import search
from mif.lifecycle.assessment import Assessment
from mif.lifecycle.restore import restore
from mif.lifecycle.usage import reinforce
from mif.lint.check import check
from mif.mcp import replies
from mif.mcp.access import AccessScope
from mif.mcp.concept_status import ConceptStatus
from mif.messages import ELLIPSIS, format_code, truncate_at_word
from mif.model.concept import Concept
from mif.model.datetimes import resolve_wall_time, to_datetime
from mif.model.fingerprint import omit_key_paths
from mif.model.metadata import FileMetadata
from mif.model.temporal import get_original_name, is_tombstone
from mif.query.links import links
from mif.query.listing import SortKey, ls
from mif.query.results import Link
from mif.storage.access import is_read_only
from mif.syntax.data import JsonObject
from mif.workspace.neighborhood import NeighborhoodQuery
from mif.workspace.redaction import Redactor
from mif.workspace.session import Selection

_BODY_PAGE_LENGTH = 16_000
_MAX_FRONTMATTER_BYTES = 8_000
# These two limits apply only to frontmatter that exceeds `_MAX_FRONTMATTER_BYTES`.
_MAX_FRONTMATTER_ENTRY_BYTES = 1_000
_MAX_FRONTMATTER_KEYS = 30
_MAX_LABEL_LENGTH = 300
_MAX_TAGS = 30
# Every page is a slice of one search with this limit, because a different limit may change the ranking.
_MAX_SEARCH_HITS = 50
_SEVERITIES = ("error", "warning", "info")

# These are not `type` statements, which would change the input schemas that pydantic generates.
ConceptName = Annotated[str, Field(description="A concept's path as returned by other tools, or its id or alias.")]
_Offset = Annotated[int, Field(ge=0, le=100_000_000, description="The `next_offset` of the previous reply.")]
_Limit = Annotated[int, Field(ge=1, le=200)]
_TypeFilter = Annotated[str | None, Field(description="Only this type, such as semantic, episodic or procedural.")]
_TagFilter = Annotated[list[str] | None, Field(description="Only concepts that have all of these tags.")]
_NamespaceFilter = Annotated[str | None, Field(description="Only this namespace and its descendants.")]


class ReadTools:
    """The tools that are always available. If `records_usage` is set, `read` reinforces the concept."""

    def __init__(self, scope: AccessScope, *, records_usage: bool) -> None:
        self._scope = scope
        self._workspace = scope.workspace
        self._records_usage = records_usage

    def search(
        self,
        query: Annotated[str, Field(description="Keywords or a question. Search operators are not supported.")],
        limit: Annotated[int, Field(ge=1, le=_MAX_SEARCH_HITS)] = 8,
        offset: _Offset = 0,
        type: _TypeFilter = None,
        tags: _TagFilter = None,
        namespace: _NamespaceFilter = None,
        all: Annotated[
            bool, Field(description="Include superseded, deprecated, expired and deliberately archived concepts.")
        ] = False,
    ) -> replies.SearchReply:
        """Search the full text of the concepts. Call this first to recall anything.

        Each result has a snippet; call `read` for the full text. The search matches words, not meanings. If no result
        is relevant, retry with synonyms or with `all` set.
        """
        if not query.strip():
            raise UsageError("`query` is empty; pass keywords, or call `list` to browse")
        if self._resolve_directory(".") is None:
            return replies.SearchReply(results=[], next_offset=None, notes=[])
        report = search(
            self._workspace,
            query,
            limit=_MAX_SEARCH_HITS,
            types=type or (),
            tags=tags or (),
            namespaces=namespace or (),
            all=all,
            weak=True,
            local=self._scope.include_local,
            now=self._scope.now,
            cache=self._scope.cache,
        )
        hits, next_offset = _paginate(report.results, offset, limit)
        notes = list(report.notes)
        if report.more and next_offset is None:
            notes.append("More concepts match than can be listed; use a more specific `query`.")
        return replies.SearchReply(
            results=[build_search_hit(hit) for hit in hits],
            next_offset=next_offset,
            notes=self._scope.redact_messages(notes),
        )

    def read(self, path: ConceptName, offset: _Offset = 0) -> replies.ReadReply:
        """Return one concept's frontmatter and Markdown body. A long body is paginated."""
        selection, bundle_path = self._scope.find_concept(path)
        concept = try_repair_concept(selection.bundle.read_concept(bundle_path))
        display_path = selection.get_display_path(bundle_path)
        if concept.fault and not concept.text:
            raise UsageError(f"{display_path} cannot be read: {concept.format_read_error()}")
        assessment = Assessment(selection, selection.bundle.config, self._scope.now, self._scope.cache)
        metadata = assessment.index.metadata[bundle_path]
        strength = assessment.get_strength(bundle_path)
        status = ConceptStatus(self._scope, assessment, concept)
        notes = status.build_notes()
        original = status.load_weak_original()
        concept = original or concept
        body = self._get_visible_body(concept, assessment)
        # Only the first page counts as a use.
        is_use = self._records_usage and offset == 0 and not is_read_only(selection.bundle, metadata)
        is_archived = metadata.is_tombstone
        if original:
            is_restored, note = self._restore_weak_concept(selection, metadata, is_use=is_use)
            is_archived = not is_restored
            notes.append(note)
        notes += self._build_archive_notes(concept)

        frontmatter = omit_key_paths(concept.data, [("temporal", "reinforcementHistory")])
        if len(msgspec.json.encode(frontmatter)) > _MAX_FRONTMATTER_BYTES:
            frontmatter = _truncate_frontmatter(frontmatter)
            notes.append("The frontmatter is too large, so some keys are omitted.")
        page_end = offset + _BODY_PAGE_LENGTH
        has_next_page = page_end < len(body)
        if has_next_page:
            notes.append(f"The body is truncated at character {page_end:,} of {len(body):,}.")

        if is_use and metadata.timeline and not is_archived:
            report = reinforce(self._workspace, display_path, now=self._scope.now)
            notes += [f"This use was not recorded: {skipped.reason}." for skipped in report.skipped]
        return replies.ReadReply(
            path=display_path,
            title=_truncate_label(concept.title),
            strength=_round_strength(strength),
            frontmatter=frontmatter,
            body=body[offset:page_end],
            next_offset=page_end if has_next_page else None,
            notes=self._scope.redact_messages(notes),
        )

    def list_concepts(
        self,
        folder: Annotated[str, Field(description="Only concepts in this directory or its subdirectories.")] = ".",
        type: _TypeFilter = None,
        tags: _TagFilter = None,
        namespace: _NamespaceFilter = None,
        sort: Annotated[SortKey, Field(description="Numbers and dates sort in descending order.")] = "path",
        all: Annotated[bool, Field(description="Include archived concepts.")] = False,
        limit: _Limit = 50,
        offset: _Offset = 0,
    ) -> replies.ListReply:
        """List concepts by directory, type, tag or namespace, or list the newest. To find a topic, use `search`."""
        directory = self._resolve_directory(folder)
        if directory is None:
            return replies.ListReply(concepts=[], total=0, next_offset=None)
        report = ls(
            self._workspace,
            directory,
            types=type or (),
            tags=tags or (),
            namespaces=namespace or (),
            sort=sort,
            all=all,
            now=self._scope.now,
            cache=self._scope.cache,
        )
        rows = [row for row in report.concepts if self._scope.include_local or not row.local]
        page, next_offset = _paginate(rows, offset, limit)
        entries = [
            replies.ListEntry(
                path=row.path,
                title=_truncate_label(row.title),
                type=None if row.type is None else _truncate_label(row.type),
                tags=_truncate_tags(row.tags),
                strength=_round_strength(row.strength),
                archived=row.archived,
                deprecated=row.deprecated,
                validity=row.validity,
            )
            for row in page
        ]
        return replies.ListReply(concepts=entries, total=len(rows), next_offset=next_offset)

    def links(self, path: ConceptName, limit: _Limit = 50, offset: _Offset = 0) -> replies.LinksReply:
        """List one concept's outgoing and incoming relationships and links."""
        report = links(self._workspace, self._scope.resolve_concept_path(path), cache=self._scope.cache)
        inaccessible_paths = self._scope.get_inaccessible_paths()
        # A linked bundle need not be one of the served bundles.
        linked_paths = {link.path for link in report.outgoing if link.bundle and link.path}
        inaccessible_paths |= {path for path in linked_paths if not self._scope.is_accessible_file(path)}
        titles = {
            file.path: _truncate_label(file.title) for file in report.files if file.path not in inaccessible_paths
        }
        all_links = [("outgoing", link) for link in report.outgoing]
        all_links += [("incoming", link) for link in report.incoming if link.path in titles]
        page, next_offset = _paginate(all_links, offset, limit)
        return replies.LinksReply(
            outgoing=[_build_link_entry(link, titles) for direction, link in page if direction == "outgoing"],
            incoming=[_build_link_entry(link, titles) for direction, link in page if direction == "incoming"],
            total=len(all_links),
            next_offset=next_offset,
        )

    def check(
        self,
        path: Annotated[str, Field(description="One concept or a directory. The default checks everything.")] = ".",
        severity: Annotated[
            Literal["error", "warning", "info"], Field(description="The minimum severity to list.")
        ] = "warning",
        limit: _Limit = 50,
        offset: _Offset = 0,
    ) -> replies.CheckReply:
        """Validate concepts against the MIF format, reporting invalid keys, broken links, etc. Modifies no files.

        With `severity` set to info, it also reports decayed and expired concepts.
        """
        scope = self._scope
        target = self._resolve_path(path)
        findings = []
        if target is not None:
            report = check(self._workspace, target, now=scope.now, cache=scope.cache)
            inaccessible_paths = scope.get_inaccessible_paths()
            findings = [
                finding
                for finding in report.findings
                if finding.path not in inaccessible_paths and not finding.path.startswith("../")
            ]
        counts = Counter(finding.severity for finding in findings)
        listed_severities = _SEVERITIES[: _SEVERITIES.index(severity) + 1]
        listed_findings = [finding for finding in findings if finding.severity in listed_severities]
        listed_findings.sort(key=lambda finding: _SEVERITIES.index(finding.severity))
        page, next_offset = _paginate(listed_findings, offset, limit)
        messages = scope.redact_messages([finding.message for finding in page])
        entries = [
            replies.FindingEntry(
                path=finding.path, line=finding.line, severity=finding.severity, rule=finding.rule, message=message
            )
            for finding, message in zip(page, messages, strict=True)
        ]
        return replies.CheckReply(
            findings=entries,
            errors=counts["error"],
            warnings=counts["warning"],
            infos=counts["info"],
            next_offset=next_offset,
        )

    def stale(
        self,
        path: Annotated[str, Field(description="One concept or a directory. The default covers everything.")] = ".",
        owner: Annotated[str | None, Field(description="Only the pages of this owner.")] = None,
        within: Annotated[
            str | None, Field(description="Add what becomes stale within this time, such as P14D.")
        ] = None,
        limit: _Limit = 20,
        offset: _Offset = 0,
    ) -> replies.StaleReply:
        """List the pages that may be out of date, with the reason and the owner. Modifies no files.

        A page is stale if it has expired, if a source changed after it, or if its last review or revision is too old.
        """
        scope = self._scope
        target = self._resolve_path(path)
        if target is None:
            return replies.StaleReply(pages=[], total=0, next_offset=None, notes=[])
        now = to_datetime(resolve_wall_time(scope.now))
        report = stale(self._workspace, target, owner=owner or (), within=within, now=now, cache=scope.cache)
        inaccessible_paths = scope.get_inaccessible_paths()
        rows = [row for row in report.pages if row.path not in inaccessible_paths and not row.path.startswith("../")]
        page, next_offset = _paginate(rows, offset, limit)
        explanations = scope.redact_messages(list(map(_get_visible_explanation, page)))
        entries = [
            replies.StaleEntry(
                path=row.path,
                title=_truncate_label(row.title),
                stale=row.stale,
                reasons=list(row.reasons),
                explanation=explanation,
                owners=_truncate_tags(row.owners),
                freshness=_round_strength(row.freshness),
            )
            for row, explanation in zip(page, explanations, strict=True)
        ]
        notes = scope.redact_messages(report.notes)
        return replies.StaleReply(pages=entries, total=len(rows), next_offset=next_offset, notes=notes)

    def _resolve_path(self, name: str) -> str | None:
        """Return the path of the directory or the concept `name`, or None as `_resolve_directory` does."""
        is_directory = self._scope.is_accessible_directory(name)
        return self._resolve_directory(name) if is_directory else self._scope.resolve_concept_path(name)

    def _resolve_directory(self, name: str) -> str | None:
        """Return the path of the directory `name`, or None if it is the root and has no concepts yet.

        The commands reject an empty bundle, but it is the normal state of a new memory store.
        """
        path = self._scope.normalize_path(name or ".")
        if not self._scope.is_accessible_directory(path):
            raise UsageError(f"there is no directory {format_code(name)}; omit `folder` to include all concepts")
        return None if path == "." and self._scope.is_empty() else path

    def _get_visible_body(self, concept: Concept, assessment: Assessment) -> str:
        """Return the body without text copied from inaccessible local concepts, after any unparsable frontmatter."""
        query = NeighborhoodQuery.from_selections([assessment.selection], is_confined=True)
        body = concept.body if self._scope.include_local else Redactor(assessment.index, query).redact_body(concept)
        if concept.fault:
            body = concept.text[: concept.body_start] + body
        return body.strip("\r\n")

    def _restore_weak_concept(self, selection: Selection, metadata: FileMetadata, *, is_use: bool) -> tuple[bool, str]:
        """Restore a concept that was archived as weak, if `is_use`. Return whether it was restored, and a note."""
        if not is_use:
            return False, "It is archived for low strength; this is its original text."
        report = restore(self._workspace, selection.get_display_path(metadata.path), now=self._scope.now)
        if report.skipped:
            return (
                False,
                f"It is archived, and this is its original text. Restoring failed: {report.skipped[0].reason}.",
            )
        return True, "It was archived for low strength, and is now restored."

    def _build_archive_notes(self, concept: Concept) -> list[str]:
        """Return a note if `concept` is a tombstone or a summary."""
        if not get_original_name(concept):
            return []
        state = "archived" if is_tombstone(concept) else "compressed"
        # The `restore` tool exists only on a writable server, which is also the one that records usage.
        command = "`restore`" if self._records_usage else "`mif restore`"
        return [f"It is {state}; {command} recovers its full text."]


def build_search_hit(hit: Hit) -> replies.SearchHit:
    """Convert a search result to its reply model."""
    return replies.SearchHit(
        path=hit.path,
        title=_truncate_label(hit.title),
        snippet=hit.snippet,
        score=round(hit.score, 2),
        strength=_round_strength(hit.strength),
        status=hit.status,
        rating=hit.rating,
        created=hit.created,
        modified=None if hit.modified == hit.created else hit.modified,
        valid_from=hit.valid_from,
        valid_until=hit.valid_until,
    )


def _build_link_entry(link: Link, titles: dict[str, str]) -> replies.LinkEntry:
    """Convert `link` to its reply model. The other file is named only if it is in `titles` and inside the root."""
    path = link.path if link.path in titles and not link.path.startswith("../") else None
    limits = (link.valid_from, link.valid_until)
    return replies.LinkEntry(
        path=path,
        title=titles[path] if path else None,
        relation=link.relation,
        target=_truncate_label(link.target),
        window=" to ".join(time.isoformat() if time else "unlimited" for time in limits) if any(limits) else None,
    )


def _get_visible_explanation(page: PageFreshness) -> str:
    """Return the explanation of `page`, without a path outside the root that the page itself does not contain."""
    if page.sources and (page.sources[0].moved_to or "").startswith("../"):
        return f"it refers to {page.sources[0].path}, which was moved"
    return page.explanation


def _paginate[T](items: Sequence[T], offset: int, limit: int) -> tuple[Sequence[T], int | None]:
    """Return one page of `items` and the offset of the next page, which is None on the last page."""
    end = offset + limit
    return items[offset:end], end if end < len(items) else None


def _truncate_frontmatter(frontmatter: JsonObject) -> JsonObject:
    """Drop the large entries of `frontmatter`, and keep the first `_MAX_FRONTMATTER_KEYS` of the rest."""
    entries = [
        entry for entry in frontmatter.items() if len(msgspec.json.encode(entry)) <= _MAX_FRONTMATTER_ENTRY_BYTES
    ]
    return dict(entries[:_MAX_FRONTMATTER_KEYS])


def _truncate_tags(tags: Sequence[str]) -> list[str]:
    labels = [_truncate_label(tag) for tag in tags[:_MAX_TAGS]]
    if len(tags) > _MAX_TAGS:
        labels.append(ELLIPSIS)
    return labels


def _truncate_label(text: str) -> str:
    return truncate_at_word(text, _MAX_LABEL_LENGTH)


def _round_strength(strength: float | None) -> float | None:
    return None if strength is None else round(strength, 3)
