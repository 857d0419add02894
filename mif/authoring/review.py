"""The `review` command, which records that pages were checked and are still correct."""

import os
from datetime import date, datetime
from functools import cached_property

from mif.authoring import review_edits
from mif.authoring.review_edits import Review
from mif.authoring.validation import ChangeValidator
from mif.decay.policies import create_policy
from mif.edit.operations import Edit, EditError
from mif.errors import UsageError
from mif.freshness.assessment import compute_expiry
from mif.freshness.conventions import (
    COMMENT_CONVENTION,
    DEFAULT_CONVENTION,
    ReviewConvention,
    SiblingConventions,
    find_conventions,
)
from mif.freshness.declarations import get_frontmatter_and_body
from mif.freshness.pages import select_pages
from mif.lifecycle.usage import reject_tombstone
from mif.messages import format_argument, format_code, format_key_path
from mif.model.concept import Concept
from mif.model.datetimes import NowOption, format_instant, parse_instant, parse_now_option
from mif.model.metadata import FileMetadata, extract_metadata, is_mif_concept
from mif.model.okf import get_okf_version
from mif.model.validity import resolve_validity
from mif.model.vocabulary import is_markdown_file
from mif.results import Action, ActionReport
from mif.storage import atomic
from mif.storage.batch import apply_to_files
from mif.syntax.errors import ReadFault
from mif.system.files import read_raw
from mif.system.git import try_git
from mif.system.paths import PathLike, Paths, is_inside_resolved, to_string_tuple
from mif.workspace.names import resolve_concept
from mif.workspace.plain_markdown import find_site_generator
from mif.workspace.session import Selection, Workspace
from mif.workspace.standalone import wrap_with_workspace

_MIF_CONVENTION = ReviewConvention(("extensions", "review"), "time", is_event=True)
_OKF_CONVENTION = ReviewConvention(("verified",), "time", is_event=True)
# The number of files that are read to decide whether a bundle consists of concepts.
_SAMPLE_SIZE = 20


def review(
    workspace: Workspace,
    paths: Paths,
    *,
    by: str | None = None,
    until: datetime | date | str | None = None,
    root: PathLike | None = None,
    now: NowOption = None,
    dry_run: bool = False,
) -> ActionReport:
    """Record in each page, in its own convention, that `by` reviewed it. `by` defaults to git's user.

    `until` is the time at which the page expires next. A page that has expired is skipped without it.
    """
    time = parse_now_option(now)
    until_time = _parse_until(until, time)
    if by is not None and (not by.strip() or not by.isprintable()):
        raise UsageError(f"{format_argument('by')} must be a name on one line, not {format_code(by)}")
    files = [resolve_concept(workspace, name, root=root) or name for name in to_string_tuple(paths)]
    for file in files:
        _require_page(workspace, file)
    selection_set = select_pages(workspace, files[0] if isinstance(paths, str | os.PathLike) else files, root, ())
    report = ActionReport(dry_run=dry_run, skipped=list(selection_set.missing))
    reviewers = [
        _PageReviewer(workspace, selection, Review(by.strip() if by else _get_git_user(selection), time, until_time))
        for selection in selection_set.selections
    ]
    for reviewer in reviewers:
        reviewer.review_pages(report)
        if by and reviewer.has_anonymous_record:
            report.notes.append("some pages record only the date of a review; commit them to record the reviewer")
    report.notes = list(dict.fromkeys(report.notes))
    return report


standalone_review = wrap_with_workspace(review)


class _PageReviewer:
    """Records `review` in the pages that `selection` names."""

    def __init__(self, workspace: Workspace, selection: Selection, review: Review) -> None:
        self._workspace = workspace
        self._selection = selection
        self._bundle = selection.bundle
        self._review = review
        self.has_anonymous_record = False

    def review_pages(self, report: ActionReport) -> None:
        """Update each page, and add the results to `report`."""
        paths = list(self._selection.files)
        apply_to_files(self._workspace, self._selection, paths, lambda path: self._review_page(path, report), report)

    def _review_page(self, path: str, report: ActionReport) -> Action:
        file = atomic.get_writable_file(self._bundle, path)
        if not self._bundle.is_standalone and not is_inside_resolved(file, self._bundle.root):
            raise EditError("it is a symlink that leaves the bundle")
        with atomic.lock_directory(os.path.dirname(atomic.resolve_symlink(file))):
            raw = read_raw(file)
            page = Concept(path, raw)
            data, _ = get_frontmatter_and_body(page)
            if isinstance(raw, ReadFault) or (page.fault and not page.lacks_frontmatter and not data):
                raise EditError(page.format_read_error())
            reject_tombstone(page)
            metadata = extract_metadata(page, line_limit=len(page.text))
            conventions = self._select_conventions(page, metadata)
            updated = self._apply_review(page, metadata, conventions)
            if updated.text == page.text:
                return Action(path, "unchanged", "this review is already recorded", changed=False)
            if path.endswith(".md") and (is_mif_concept(metadata) or self._bundle.config.profile != "mif"):
                report.notes += self._validator.validate_change(page, updated)
            if not report.dry_run:
                atomic.replace_file(file, raw, updated.encode())
        self.has_anonymous_record |= not any(
            item.is_event or item.reviewer_key or not item.key_path for item in conventions
        )
        return Action(path, "reviewed", self._describe_review(conventions))

    def _apply_review(self, page: Concept, metadata: FileMetadata, conventions: list[ReviewConvention]) -> Concept:
        review = self._review
        data, _ = get_frontmatter_and_body(page)
        edits: list[Edit] = []
        for convention in conventions:
            if convention.key_path:
                edits += review_edits.build_record_edits(page, data, convention, review)
        metadata.timeline, _ = resolve_validity(page, metadata)
        if review.until is not None:
            if conventions == [COMMENT_CONVENTION]:
                raise EditError(f"its review is a comment, which has no expiry date; omit {format_argument('until')}")
            timeline = metadata.timeline and self._bundle.namespaces.apply_default_ttl(metadata.timeline)
            edits += review_edits.build_expiry_edits(data, timeline, review.until, is_mif=is_mif_concept(metadata))
        elif (expiry := compute_expiry(self._bundle, metadata)) <= review.time:
            raise EditError(
                f"it expired on {_format_date(expiry)}; set its next expiry date with {format_argument('until')}"
            )
        updated = review_edits.apply_page_edits(page, edits)
        if COMMENT_CONVENTION in conventions:
            updated = review_edits.set_review_comment(updated, review)
        if is_mif_concept(metadata):
            updated = review_edits.restart_decay(updated, review.time, create_policy(self._bundle.config.decay))
        return updated

    def _select_conventions(self, page: Concept, metadata: FileMetadata) -> list[ReviewConvention]:
        """Return the conventions in which to record the review: that of the page's format, and those that it uses."""
        page_conventions = find_conventions(page, self._review.time)
        if is_mif_concept(metadata):
            # `extensions.okf` preserves the source of a conversion.
            kept = [
                item
                for item in page_conventions
                if item.key_path[:2] not in (("extensions", "okf"), _MIF_CONVENTION.key_path)
            ]
            return [_MIF_CONVENTION, *kept]
        is_typed = metadata.type is not None
        if is_typed and (self._declares_okf or "generated" in page.data):
            return [_OKF_CONVENTION, *(item for item in page_conventions if item.key_path != _OKF_CONVENTION.key_path)]
        if page_conventions:
            return page_conventions
        generator = find_site_generator(os.path.dirname(self._bundle.get_absolute_path(page.path)))
        needs_frontmatter = page.lacks_frontmatter and not get_frontmatter_and_body(page)[0]
        if needs_frontmatter and generator and generator.name == "mdBook":
            return [COMMENT_CONVENTION]
        if (needs_frontmatter or page.is_reserved) and page.path.endswith(".md") and self._has_concepts:
            return [COMMENT_CONVENTION]  # Frontmatter would make it an invalid concept, or an invalid index.
        if sibling := self._siblings.find_nearest(page.path):
            return [sibling if sibling.key_path or page.path.endswith(".md") else DEFAULT_CONVENTION]
        is_okf = is_typed and not generator and self._bundle.config.profile != "markdown"
        return [_OKF_CONVENTION if is_okf else DEFAULT_CONVENTION]

    def _describe_review(self, conventions: list[ReviewConvention]) -> str:
        locations = [format_key_path(item.key_path) if item.key_path else "a comment" for item in conventions]
        until = self._review.until
        return f"in {' and '.join(locations)}" + ("" if until is None else f"; it expires on {_format_date(until)}")

    @cached_property
    def _declares_okf(self) -> bool:
        return self._bundle.config.profile == "okf" or bool(get_okf_version(self._bundle.read_concept("index.md")))

    @cached_property
    def _has_concepts(self) -> bool:
        """Whether the bundle is OKF, or a sample of its files has a MIF concept."""
        if self._bundle.config.profile == "markdown":
            return False
        paths = self._bundle.file_list.concepts
        sample = map(self._bundle.read_concept, paths[:: len(paths) // _SAMPLE_SIZE + 1])
        return self._declares_okf or any(is_mif_concept(extract_metadata(item, line_limit=0)) for item in sample)

    @cached_property
    def _siblings(self) -> SiblingConventions:
        bundle = self._bundle
        if bundle.is_standalone:
            bundle = self._workspace.open_bundle(bundle.root)
        return SiblingConventions(bundle, self._review.time)

    @cached_property
    def _validator(self) -> ChangeValidator:
        return ChangeValidator(self._workspace, self._selection, cache=True)


def _parse_until(until: datetime | date | str | None, now: float) -> float | None:
    if until is None:
        return None
    time = parse_instant(until if isinstance(until, str) else until.isoformat())
    if time is None or time <= now:
        raise UsageError(
            f"{format_argument('until')} must be a date or a time after {format_instant(now)}, not {format_code(until)}"
        )
    return time


def _require_page(workspace: Workspace, file: str) -> None:
    """Raise `UsageError` if `file` exists and is not a page. A directory is rejected, as each page needs reading."""
    absolute_path = workspace.get_absolute_path(file)
    display_path = workspace.get_display_path(absolute_path)
    if os.path.isdir(absolute_path):
        raise UsageError(f"{display_path} is a directory; name the pages that you reviewed")
    if os.path.exists(absolute_path) and (not is_markdown_file(file) or os.path.basename(file) == "log.md"):
        raise UsageError(f"{display_path} is not a page: a page is a markdown file other than log.md")


def _get_git_user(selection: Selection) -> str:
    """Return git's `user.name` or `user.email` for the bundle of `selection`. Raise `UsageError` if neither is set."""
    for key in ("user.name", "user.email"):
        output = try_git(selection.bundle.root, "config", "--get", key) or b""
        if name := " ".join(output.decode(errors="replace").split()):
            return name
    raise UsageError(f"the reviewer is unknown; give {format_argument('by')}, or set `user.name` with `git config`")


def _format_date(time: float) -> str:
    return format_instant(time).partition("T")[0]
