"""Resolve the `urn:mif:<uuid>` relationship targets that a bundle does not have in its linked bundles."""

from collections.abc import Iterator

from mif.lint.context import LinkContext
from mif.lint.registry import Problem
from mif.lint.settings import LintSettings
from mif.messages import format_choices
from mif.model.references import Reference
from mif.model.vocabulary import URN_PREFIX, is_uuid
from mif.workspace.bundle import OpenBundle
from mif.workspace.linked_concepts import LinkedConceptResolver


def get_linked_concepts(settings: LintSettings) -> LinkedConceptResolver:
    """Return the resolver of the bundle. It is available to link checks and bundle checks.

    A file with a reference that its own bundle does not resolve is checked on every run, so a result that depends on
    a linked bundle is never cached.
    """
    assert isinstance(settings.tree, OpenBundle)
    return settings.tree.linked_concepts


def iter_external_id_targets(context: LinkContext) -> Iterator[Reference]:
    """Yield the relationships whose target is an id that no concept of the same bundle has."""
    for reference in context.unresolved_references:
        if reference.kind == "relationship" and reference.is_urn and is_uuid(reference.name, len(URN_PREFIX)):
            yield reference


def find_unresolved_ids(context: LinkContext, code: str | None = None) -> Iterator[Problem]:
    """Yield a problem with `code` for each relationship to an id that is in neither the bundle nor a linked one."""
    resolver = get_linked_concepts(context.lint_settings)
    unread_names = [linked.name for linked in resolver.declared if linked.skip_reason]
    message = "no concept in this bundle or its linked bundles has this id; "
    if not resolver.declared:
        message = "no concept in this bundle has this id; if another does, add it to `linked_bundles`"
    elif unread_names:
        message += f"it may be in {format_choices(unread_names)}, which cannot be read"
    else:
        message += "correct it, or add its bundle to `linked_bundles`"
    for reference in iter_external_id_targets(context):
        if resolver.find_concept(reference) is None:
            yield Problem(reference.key_path, message, code=code)
