"""Checks that `init` runs on plain markdown: what prevents a conversion, and what would fail in CI."""

from collections.abc import Sequence

from mif.errors import MifError
from mif.lint.check import check
from mif.messages import format_argument, format_code, format_count
from mif.model.vocabulary import CONCEPT_TYPES
from mif.system.paths import get_display_path, get_relative_path
from mif.workspace.bundle import OpenBundle
from mif.workspace.plain_markdown import find_site_generator
from mif.workspace.session import Workspace

_MAX_FILES_IN_MESSAGE = 3
_ALTERNATIVE = "`mif check` and `mif stale` need no conversion"


def require_compatible_generator(bundle: OpenBundle) -> None:
    """Raise `MifError` if the site generator that publishes `bundle` would build a different site from MIF."""
    generator = find_site_generator(bundle.root)
    if generator and generator.conflict:
        raise MifError(
            f"nothing was changed: MIF needs `id` and `type` in each page's frontmatter, but "
            f"{get_display_path(bundle.root)} is published with {generator.name}, {generator.conflict}. "
            f"{_ALTERNATIVE}; if the site is prepared for those keys, pass {format_argument('force', value=True)}"
        )


def require_unused_identity_keys(bundle: OpenBundle, paths: Sequence[str]) -> None:
    """Raise `MifError` if a page among `paths` has an `id` or a `type` whose value MIF would have to replace."""
    pages = [bundle.get_index().metadata[path] for path in paths]
    conflicts = {
        ("id", "a UUID"): [
            page.path for page in pages if page.id is not None and page.read_status == "read" and not page.urn
        ],
        ("type", "one of its three types"): [page.path for page in pages if page.type not in (None, *CONCEPT_TYPES)],
    }
    causes = [
        f"{format_count(len(conflicting_paths), 'page uses', 'pages use')} {format_code(key)} "
        f"({format_file_names(list(map(bundle.get_absolute_path, conflicting_paths)))}), where MIF needs {value}"
        for (key, value), conflicting_paths in conflicts.items()
        if conflicting_paths
    ]
    if causes:
        raise MifError(
            f"nothing was changed: {', and '.join(causes)}. Rename the key in those pages and in the site's templates, "
            f"or pass {format_argument('exclude_faulty', value=True)} to convert the others. {_ALTERNATIVE}"
        )


def find_failing_pages(workspace: Workspace, bundle: OpenBundle, exclude: Sequence[str]) -> list[str]:
    """Return the paths in `bundle` that have an error under the markdown profile."""
    report = check(workspace, bundle.root, root=bundle.root, profile="markdown", exclude=list(exclude))
    files = {workspace.get_absolute_path(finding.path) for finding in report.findings if finding.severity == "error"}
    return sorted(bundle.paths & {get_relative_path(file, bundle.root) for file in files})


def format_file_names(files: Sequence[str]) -> str:
    """Return the display paths of the first few of the absolute paths `files`."""
    names = [get_display_path(file) for file in files[:_MAX_FILES_IN_MESSAGE]]
    return ", ".join([*names, "…"] if len(files) > _MAX_FILES_IN_MESSAGE else names)
