"""Look up loaded ontologies and their scopes by id."""

from collections.abc import Iterable

from mif.spec.ontology.definitions import OntologyFile
from mif.spec.ontology.problems import OntologyProblem
from mif.spec.ontology.scope import OntologyScope
from mif.spec.schemas import get_resource_path
from mif.syntax.source import SourceFile
from mif.system.files import read_raw

BASE_ONTOLOGY_ID = "mif-base"


class OntologyRegistry:
    """The loaded ontology `files` and the built-in base ontology. A later file replaces an earlier one with its id."""

    def __init__(self, files: Iterable[OntologyFile]) -> None:
        self.files = list(files)
        base_path = get_resource_path(f"{BASE_ONTOLOGY_ID}.ontology.yaml")
        self.builtin_base = OntologyFile(SourceFile(BASE_ONTOLOGY_ID, read_raw(base_path)))
        self.by_id = {file.id: file for file in (self.builtin_base, *self.files) if file.id}
        self._scopes: dict[OntologyFile, OntologyScope] = {}
        # Filled by `validation.validate_ontology`, which several rules call for each file.
        self.problems_by_file: dict[OntologyFile, list[OntologyProblem]] = {}

    def get_scope(self, ontology_id: str) -> OntologyScope | None:
        """Return the scope of the ontology `ontology_id`, or None if it is not loaded."""
        file = self.by_id.get(ontology_id)
        return None if file is None else self.get_file_scope(file)

    def get_file_scope(self, file: OntologyFile) -> OntologyScope:
        """Return the scope of `file`, which need not be one of `files`."""
        if file not in self._scopes:
            self._scopes[file] = OntologyScope(file, self.by_id)
        return self._scopes[file]

    def get_parent_scopes(self, file: OntologyFile) -> list[OntologyScope]:
        """Return the scopes of the loaded ontologies that `file` names in `extends`."""
        return list(filter(None, map(self.get_scope, file.parent_ids)))

    def find_chain_files(self, ontology_ids: Iterable[str]) -> set[OntologyFile]:
        """Return the loaded ontologies of `ontology_ids` and all their ancestors."""
        return {file for scope in filter(None, map(self.get_scope, ontology_ids)) for file in scope.chain}
