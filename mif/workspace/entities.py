"""Index the entities that a bundle defines (MIF 7.4), and the ontologies that its concepts use."""

import os
from collections import Counter
from collections.abc import Collection

from msgspec import Struct

from mif.model.entities import ENTITY_RECORD_DIRECTORY, get_record_entity
from mif.model.metadata import FileMetadata
from mif.syntax.source import SourceFile
from mif.system.paths import get_relative_path
from mif.workspace.bundle import OpenBundle


class EntityClaim(Struct, frozen=True):
    """A file that defines an entity: a concept, or a record in `.mif/entities/`, which has no `ontology_id`."""

    path: str
    entity_type: str
    ontology_id: str = ""
    is_local: bool = False
    # The digest of a concept, so that claims compare unequal after an edit that may have moved a finding.
    digest: bytes = b""


class EntityIndex:
    """A derived cache of `bundle` that maps entity URNs to their claims. It is built on first use."""

    def __init__(self, bundle: OpenBundle) -> None:
        self._bundle = bundle
        self._claims_by_urn: dict[str, dict[str, EntityClaim]] = {}
        self._duplicate_urns: set[str] = set()
        self._concept_counts_by_ontology: Counter[str] = Counter()
        self._indexed_concepts: dict[str, FileMetadata] = {}
        self._record_urns_by_path: dict[str, str] = {}
        # None means that every concept must be indexed.
        self._changed_paths: set[str] | None = None
        self._are_records_stale = True
        # The records that cannot be parsed, or that lack `id` or `type`.
        self.invalid_records: list[SourceFile] = []

    @classmethod
    def get_current(cls, bundle: OpenBundle) -> EntityIndex:
        """Return the entity index of `bundle`, after building or updating it."""
        index = bundle.derived_caches.setdefault(EntityIndex, cls(bundle))
        assert isinstance(index, cls)
        index._update()
        return index

    def invalidate(self, changed: Collection[str], affected: Collection[str]) -> None:
        """Schedule the `changed` concepts to be indexed again."""
        if self._changed_paths is not None:
            self._changed_paths.update(changed)

    def invalidate_configuration(self) -> None:
        """Schedule the records to be read again."""
        self._are_records_stale = True

    @property
    def used_ontology_ids(self) -> list[str]:
        """The sorted ids of the ontologies that at least one concept names."""
        return sorted(+self._concept_counts_by_ontology)

    def get_claims(self, urn: str) -> list[EntityClaim]:
        """Return the claims on the entity `urn`, sorted by path."""
        claims = self._claims_by_urn.get(urn, {})
        return [claims[path] for path in sorted(claims)]

    def get_duplicate_claims(self) -> dict[str, list[EntityClaim]]:
        """Return the claims on each entity that has more than one."""
        return {urn: self.get_claims(urn) for urn in sorted(self._duplicate_urns)}

    def _update(self) -> None:
        metadata_by_path = self._bundle.get_index().metadata
        for path in metadata_by_path if self._changed_paths is None else self._changed_paths:
            self._update_concept(path, metadata_by_path.get(path))
        self._changed_paths = set()
        if self._are_records_stale:
            self._update_records()
            self._are_records_stale = False

    def _update_concept(self, path: str, metadata: FileMetadata | None) -> None:
        old_metadata = self._indexed_concepts.pop(path, None)
        if old_metadata and old_metadata.ontology_id:
            self._concept_counts_by_ontology[old_metadata.ontology_id] -= 1
        if old_metadata and old_metadata.entity_urn:
            self._remove_claim(old_metadata.entity_urn, path)
        if metadata and metadata.ontology_id:
            self._indexed_concepts[path] = metadata
            self._concept_counts_by_ontology[metadata.ontology_id] += 1
        if metadata and metadata.entity_urn:
            self._indexed_concepts[path] = metadata
            self._add_claim(metadata.entity_urn, build_concept_claim(metadata))

    def _update_records(self) -> None:
        for path, urn in self._record_urns_by_path.items():
            self._remove_claim(urn, path)
        self._record_urns_by_path = {}
        self.invalid_records = []
        bundle = self._bundle
        files = bundle.find_yaml_files(bundle.get_absolute_path(ENTITY_RECORD_DIRECTORY))
        # A symlink to a record is not a second claim.
        files_by_real_path = {os.path.realpath(file): file for file in reversed(files)}
        for file in sorted(files_by_real_path.values()):
            source = SourceFile(get_relative_path(file, bundle.root), bundle.read_file(file))
            entity = get_record_entity(source)
            if entity:
                urn, entity_type = entity
                self._record_urns_by_path[source.path] = urn
                self._add_claim(urn, EntityClaim(source.path, entity_type))
            else:
                self.invalid_records.append(source)

    def _add_claim(self, urn: str, claim: EntityClaim) -> None:
        claims = self._claims_by_urn.setdefault(urn, {})
        claims[claim.path] = claim
        if len(claims) > 1:
            self._duplicate_urns.add(urn)

    def _remove_claim(self, urn: str, path: str) -> None:
        claims = self._claims_by_urn[urn]
        del claims[path]
        if len(claims) < 2:
            self._duplicate_urns.discard(urn)
        if not claims:
            del self._claims_by_urn[urn]


def build_concept_claim(metadata: FileMetadata) -> EntityClaim:
    """Return the entity that the concept of `metadata` describes."""
    return EntityClaim(
        path=metadata.path,
        entity_type=metadata.entity_type,
        ontology_id=metadata.ontology_id,
        is_local=metadata.is_local,
        digest=metadata.digest,
    )
