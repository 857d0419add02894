"""Compute the new path of a link that resolves only by the rules of its vault or site."""

import posixpath
from collections.abc import Iterator

from mif.model.targets import get_directory_prefix
from mif.refactor.relocation import RelocatedBundle
from mif.system.paths import get_relative_path, is_inside
from mif.workspace.sites import Site, get_page_url


def iter_site_link_paths(
    bundle: RelocatedBundle, site: Site, link_path: str, source_path: str, target_path: str
) -> Iterator[str]:
    """Yield the decoded paths that may replace `link_path`, those in its own style first. The caller verifies them.

    `source_path` and `target_path` are the paths before the move.
    """
    relocate = bundle.relocation.relocate
    new_source_file = relocate(bundle.get_absolute_path(source_path))
    new_target_file = relocate(bundle.get_absolute_path(target_path))
    omits_extension = target_path.endswith(".md") and not link_path.lower().endswith(".md")
    content_roots = [relocate(root) for root in site.content_roots]
    for content_root in content_roots:
        if not is_inside(new_target_file, content_root):
            continue
        path = get_relative_path(new_target_file, content_root)
        if site.generator == "obsidian":
            yield from _iter_vault_paths(link_path, path.removesuffix(".md") if omits_extension else path)
            continue
        if omits_extension:
            html_path = path.removesuffix(".md").removesuffix(".html") + ".html"
            path = html_path if link_path.endswith(".html") else get_page_url(path)
            if site.generator == "hugo" and link_path.islower():
                path = path.lower()
        if link_path.startswith("/"):
            base = (bundle.old_index.tree.config.links.base or "").strip("/")
            if base and link_path.startswith(f"/{base}/") and not path.startswith(f"{base}/"):
                yield f"/{base}/{path}"
            yield f"/{path}"
            if base:
                yield f"/{base}/{path}"
        else:
            page = get_relative_path(new_source_file, content_roots[0])
            is_directory = bundle.old_index.site_links.site_finder.has_directory_urls(site)
            page_url = get_page_url(page) if is_directory else posixpath.dirname(page)
            yield posixpath.relpath("/" + path, "/" + page_url)
    new_directory = get_directory_prefix(bundle.get_new_path(source_path))
    relative_path = posixpath.relpath("/" + bundle.get_new_path(target_path), "/" + new_directory)
    if omits_extension and site.generator == "obsidian":
        yield relative_path.removesuffix(".md")
    yield relative_path


def _iter_vault_paths(link_path: str, vault_path: str) -> Iterator[str]:
    """Yield the suffixes of `vault_path` that have at least as many segments as `link_path`, shortest first."""
    if link_path.startswith("/"):
        yield "/" + vault_path
    elif not link_path.startswith(("./", "../")):
        segments = vault_path.split("/")
        for count in range(min(link_path.count("/") + 1, len(segments)), len(segments) + 1):
            yield "/".join(segments[-count:])
