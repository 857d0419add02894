"""Evaluates holds: the conditions that prevent a GC candidate from being archived without `force`."""

from collections.abc import Collection
from typing import Literal

from mif.decay.candidates import CandidateCriteria
from mif.decay.policies import compute_ttl_expiry, get_last_use_anchor, get_validity_state
from mif.lifecycle.edit_times import load_edit_times
from mif.model.metadata import FileMetadata
from mif.model.references import Reference
from mif.model.temporal import Timeline
from mif.model.vocabulary import FORWARD_TYPE_BY_INVERSE, NON_CITING_TYPES
from mif.system.paths import get_relative_path
from mif.workspace.index import BundleIndex
from mif.workspace.related import RelatedBundles, Relationship

Hold = Literal["cited", "edited", "used", "pending", "successor", "restored", "read-only"]


class HoldEvaluator:
    """Computes the holds of the GC candidates at `candidate_paths`.

    `restored_paths` are the concepts that were restored within the grace period. Neither a candidate nor a tombstone
    holds another concept; otherwise an interrupted archiving run could never be completed. Of the other bundles
    in `related`, only the candidates at the absolute paths `other_candidate_files` count as candidates.
    `wall_time` is the time up to which git history is read, if `now` is not wall-clock time.
    """

    def __init__(
        self,
        index: BundleIndex,
        criteria: CandidateCriteria,
        now: float,
        candidate_paths: Collection[str],
        restored_paths: Collection[str],
        *,
        related: RelatedBundles,
        other_candidate_files: Collection[str] = (),
        wall_time: float | None = None,
    ) -> None:
        self._criteria = criteria
        self._now = now
        self._candidate_paths = candidate_paths
        self._restored_paths = restored_paths
        self._namespaces = index.tree.namespaces
        self._successor_paths: set[str] = set()
        # Maps the path of a candidate to the paths of the retained concepts that cite it, relative to the same root.
        self.citing_paths: dict[str, set[str]] = {}
        self.edit_times = load_edit_times(index, candidate_paths, max(now, wall_time or now), related.cache)
        if not candidate_paths:
            return
        for source in index.metadata.values():
            for reference in source.references:
                # Unlike `resolve_concept`, this also finds the concept that describes a cited entity.
                path = index.resolve_reference(reference, source.path) if self._is_citation(reference) else None
                target = index.metadata.get(path or "")
                if target is None or target is source:
                    continue
                self._add_citation(source, target)
                # An inverse type cites in both directions: as written, and as its forward type.
                if reference.relation in FORWARD_TYPE_BY_INVERSE:
                    self._add_citation(target, source)
        self._successor_paths = {
            successor.path for successor, predecessor in index.iter_supersessions() if self._is_retained(predecessor)
        }
        for relationship in related.get_external_relationships(index.tree.root):
            self._add_external_relationship(relationship, index.tree.root, other_candidate_files)

    def get_holds(self, path: str, timeline: Timeline) -> list[Hold]:
        """Return the holds on the candidate at `path`, in the order of `Hold`."""
        get_reasons = self._criteria.get_gc_reasons
        now = self._now
        _, last_use_time = get_last_use_anchor(timeline)
        conditions: dict[Hold, bool] = {
            "cited": path in self.citing_paths,
            "edited": self._is_edited(path, timeline) or self.is_edit_assumed(path, timeline),
            # Its `ttl` is the only reason, and would not have expired if measured from the last use.
            "used": now < compute_ttl_expiry(timeline, last_use_time) and get_reasons(timeline, now) == ["ttl"],
            "pending": get_validity_state(timeline, now) == "pending",
            "successor": path in self._successor_paths,
            "restored": path in self._restored_paths,
            "read-only": bool(self._namespaces.get_write_error(timeline.namespace)),
        }
        return [hold for hold, applies in conditions.items() if applies]

    def is_edit_assumed(self, path: str, timeline: Timeline) -> bool:
        """Return whether the concept has the hold `edited` only because missing history may hide a recent edit."""
        upper_bound = self.edit_times.upper_bounds.get(path)
        return self._is_recent(timeline, upper_bound) and not self._is_edited(path, timeline)

    def _is_edited(self, path: str, timeline: Timeline) -> bool:
        edit_times = (timeline.modified, self.edit_times.known.get(path))
        return any(self._is_recent(timeline, edit_time) for edit_time in edit_times)

    def _is_recent(self, timeline: Timeline, edit_time: float | None) -> bool:
        """Return whether the concept would not be a candidate if its age were measured from `edit_time`."""
        return edit_time is not None and not self._criteria.get_gc_reasons(timeline, self._now, edit_time)

    def _is_citation(self, reference: Reference) -> bool:
        """Return whether `reference` is a relationship that needs its target, now or in the future."""
        if reference.kind != "relationship" or reference.relation in NON_CITING_TYPES:
            return False
        return not (reference.window and reference.window.has_ended(self._now))

    def _add_citation(self, source: FileMetadata, target: FileMetadata) -> None:
        if target.path in self._candidate_paths and self._is_retained(source):
            self.citing_paths.setdefault(target.path, set()).add(source.path)

    def _add_external_relationship(
        self, relationship: Relationship, root: str, other_candidate_files: Collection[str]
    ) -> None:
        """Record the holds that follow from a relationship between the bundle at `root` and another."""
        source, relation, target, window = relationship
        if window and window.has_ended(self._now):
            return
        is_outgoing = source.bundle.root == root
        member, other = (source, target) if is_outgoing else (target, source)
        path = member.metadata.path
        if path not in self._candidate_paths or other.metadata.is_tombstone or other.file in other_candidate_files:
            return
        if relation == ("supersedes" if is_outgoing else "superseded-by"):
            self._successor_paths.add(path)
        elif relation not in NON_CITING_TYPES and (not is_outgoing or relation in FORWARD_TYPE_BY_INVERSE):
            self.citing_paths.setdefault(path, set()).add(get_relative_path(other.file, root))

    def _is_retained(self, metadata: FileMetadata) -> bool:
        """Return whether the concept is neither a candidate nor a tombstone."""
        return metadata.path not in self._candidate_paths and not metadata.is_tombstone
