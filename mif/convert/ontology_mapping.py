"""Apply the JSON-LD context of a concept's ontology to its projection, for `export` with `ontologies`."""

from typing import Any, NamedTuple

from mif.lint.ontology_loader import load_bundle_ontologies
from mif.spec.jsonld import JsonLdContext
from mif.spec.ontology.context import OntologyContext
from mif.spec.ontology.validation import validate_ontology
from mif.syntax.data import JsonObject, get_string
from mif.workspace.file_tree import FileTree

# A key of `results.SUBJECT_NOTE_MESSAGES`, and the name that the note is about.
type SubjectNote = tuple[str, str]


class _ResolvedOntology(NamedTuple):
    """The contexts of an ontology; or None, with the `notes` that explain why it has none."""

    ontology_context: OntologyContext | None
    jsonld_context: JsonLdContext | None
    notes: list[SubjectNote]


class OntologyMapper:
    """Maps the concepts of `tree` with the ontologies of that bundle and of `directories`.

    `is_strict` means that a concept with a note must not be exported.
    """

    def __init__(self, tree: FileTree, directories: list[str], is_strict: bool) -> None:
        self.is_strict = is_strict
        self._tree = tree
        self._directories = directories
        configured_directories = map(tree.get_absolute_path, tree.config.ontologies)
        self._registry = load_bundle_ontologies(tree, [*configured_directories, *directories])
        self._resolved_by_id: dict[str, _ResolvedOntology] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the constructor's arguments; a worker process loads the ontologies again."""
        return OntologyMapper, (self._tree, self._directories, self.is_strict)

    def apply_context(self, projection: JsonObject, prefixes: JsonObject) -> list[SubjectNote]:
        """Add the ontology's context to `projection`, and replace the version `latest`. Return what has no IRI.

        `@context` must still be the URL of MIF's context. `prefixes` are the IRI prefixes of the bundle.
        """
        ontology_id = get_string(projection, "ontology", "id")
        if not ontology_id:
            return []
        file = self._registry.by_id.get(ontology_id)
        is_latest = projection["ontology"].get("version") == "latest"
        if is_latest and file and file.version and file is not self._registry.builtin_base:
            projection["ontology"] = projection["ontology"] | {"version": file.version}
        context, _, notes = self._resolve_ontology(ontology_id)
        if context is None:
            return notes
        projection["@context"] = [projection["@context"], context.url]
        return [
            *(("attribute-unmapped", f"entity.{name}") for name in context.find_unmapped_attributes(projection)),
            *(("relationship-unmapped", name) for name in context.find_unmapped_relationships(projection, prefixes)),
        ]

    def get_jsonld_context(self, projection: JsonObject) -> JsonLdContext | None:
        """Return MIF's context combined with that of the concept's ontology, or None if the concept has none."""
        ontology_id = get_string(projection, "ontology", "id")
        return self._resolve_ontology(ontology_id).jsonld_context if ontology_id else None

    def _resolve_ontology(self, ontology_id: str) -> _ResolvedOntology:
        if ontology_id not in self._resolved_by_id:
            self._resolved_by_id[ontology_id] = self._build_contexts(ontology_id)
        return self._resolved_by_id[ontology_id]

    def _build_contexts(self, ontology_id: str) -> _ResolvedOntology:
        scope = self._registry.get_scope(ontology_id)
        if scope is None:
            return _ResolvedOntology(None, None, [("ontology-missing", ontology_id)])
        notes = [("ontology-missing", missing_id) for missing_id in scope.missing_ids]
        for file in scope.chain:
            if any(problem.rule == "ontology-invalid" for problem in validate_ontology(file, self._registry)):
                notes.append(("ontology-invalid", file.id))
        if notes:
            return _ResolvedOntology(None, None, notes)
        context = OntologyContext(scope)
        jsonld_context = JsonLdContext()
        jsonld_context.add_context(context.url, context.document)
        return _ResolvedOntology(context, jsonld_context, [])
