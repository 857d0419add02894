"""Describe whether one concept is current, and load the original of a concept that was archived as weak."""

from contextlib import suppress

from mif.decay.policies import get_validity_state
from mif.lifecycle.assessment import Assessment
from mif.mcp.access import AccessScope
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.privacy import is_local_concept
from mif.model.temporal import get_rating
from mif.model.validity import parse_validity
from mif.workspace.archive import Archive, ArchiveError


class ConceptStatus:
    """The lifecycle state of `concept`, which is a file of the bundle of `assessment`."""

    def __init__(self, scope: AccessScope, assessment: Assessment, concept: Concept) -> None:
        self._scope = scope
        self._assessment = assessment
        self._metadata = assessment.index.metadata[concept.path]
        self._rating = get_rating(concept)
        timeline, self._temporal_errors = parse_validity(concept, self._metadata)
        self._timeline = self._metadata.timeline or assessment.selection.bundle.namespaces.apply_default_ttl(timeline)
        self._successor = assessment.index.get_successors(assessment.now).get(concept.path)
        self._validity = get_validity_state(self._timeline, assessment.now)

    @property
    def is_archived_as_weak(self) -> bool:
        """Whether the concept would be current, had it not been archived for its low strength."""
        if self._successor or self._metadata.is_deprecated or self._validity != "current":
            return False
        return self._assessment.criteria.was_archived_as_weak(self._timeline)

    def load_weak_original(self) -> Concept | None:
        """Return the original if `is_archived_as_weak`. Return None if it is missing, corrupt or inaccessible."""
        if self.is_archived_as_weak and self._metadata.original_name:
            with suppress(ArchiveError):
                content, _ = Archive(self._assessment.selection.bundle).load_entry(self._metadata.original_name)
                original = Concept(self._metadata.path, content)
                if self._scope.include_local or not is_local_concept(original):
                    return original
        return None

    def build_notes(self) -> list[str]:
        """Return the caveats that the agent must know before it relies on the content of the concept."""
        metadata = self._metadata
        notes = []
        if metadata.read_status == "faulty":
            notes.append(f"Its frontmatter is invalid: {metadata.error_message}.")
        notes += [f"An invalid value is ignored: {error}." for error in self._temporal_errors]
        if self._successor:
            successor_path = self._assessment.selection.get_display_path(self._successor)
            if successor_path in self._scope.get_inaccessible_paths():
                notes.append("It is superseded.")
            else:
                notes.append(f"It is superseded by {successor_path}.")
        elif self._validity != "current":
            notes.append("It has expired." if self._validity == "expired" else "It is not valid yet.")
        if metadata.is_deprecated:
            notes.append(f"It is not current: its status is {format_code(metadata.non_current_status)}.")
        if self._rating:
            notes.append(f"It was rated {self._rating}, so do not rely on it.")
        return notes


def read_concept_status(scope: AccessScope, name: str) -> ConceptStatus:
    """Return the status of the concept with the path, id or alias `name`."""
    selection, bundle_path = scope.find_concept(name)
    assessment = Assessment(selection, selection.bundle.config, scope.now, scope.cache)
    return ConceptStatus(scope, assessment, selection.bundle.read_concept(bundle_path))
