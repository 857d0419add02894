"""Resolves the links that name no file as written, but that work in an Obsidian vault or on a generated site."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX, get_directory_prefix
from mif.syntax.anchors import AnchorDialect
from mif.syntax.malformed_markup import find_defined_labels
from mif.syntax.text import get_common_prefix
from mif.system.paths import GlobSet, casefold_path, get_relative_path, is_inside
from mif.workspace.file_tree import FileTree
from mif.workspace.site_urls import ServedUrls
from mif.workspace.sites import MIDDLEMAN_PAGE_SUFFIX, SECTION_PAGE_NAMES, Site, SiteFinder, get_page_url

_LINK_KINDS = frozenset(("link", "image", "definition", "html", "malformed"))
_AUTOREFS_PLUGIN = re.compile(r"^[^#\n]*\b(?:autorefs|mkdocstrings)\b", re.MULTILINE)
_AUTO_APPEND_SETTING = re.compile(r"auto_append *[:=]\s*(?:\[[^\]]*\]|(?:- +\S+\s*)+)")
_MARKDOWN_PATH = re.compile(r"[\w./-]+\.md\b")
_PARTIAL_DIRECTORY = re.compile(r"(?:^|/)(?:_[^/]+|includes|partials|snippets)/")


class SiteLinkResolver:
    """Resolves links in `tree`. `find_by_name` is that of its index, and `source` is the file that has the link."""

    def __init__(self, tree: FileTree, find_by_name: Callable[[str], list[str]]) -> None:
        self.site_finder = SiteFinder(tree)
        self._tree = tree
        self._ignored_targets = GlobSet(tree.config.links.ignore) if tree.config.links.ignore else None
        self._find_by_name = find_by_name
        self._served_urls = ServedUrls(tree, self.site_finder)

    def discard_declared_urls(self) -> None:
        """Discard what was read from frontmatter, because a file has changed."""
        self._served_urls = ServedUrls(self._tree, self.site_finder)

    def resolve_link(self, reference: Reference, source: str) -> tuple[Site, str] | None:
        """Return the site by whose rules `reference` resolves and the path of its target, or None."""
        if reference.kind not in _LINK_KINDS:
            return None
        link_path = get_link_path(reference)
        for site in self.site_finder.find_sites(source):
            if site.generator == "obsidian":
                target = self._resolve_vault_path(site, link_path, source)
            else:
                paths = self._iter_url_paths(site, reference, source)
                target = next(filter(None, (self._resolve_url_path(site, path) for path in paths)), None)
            if target:
                return site, target
        return None

    def is_served(self, reference: Reference, source: str) -> bool:
        """Return whether the site serves the target of the unresolved `reference` from something other than a path.

        That is a static file outside the bundle, a generated page or file, a URL that a page declares in its
        frontmatter, a redirect, or a keyword that Hugo's link render hook handles. A target that `[links] ignore`
        matches counts as served.
        """
        if self.is_ignored(reference):
            return True
        if reference.kind not in _LINK_KINDS or "\0" in reference.name:
            return False
        link_path = get_link_path(reference)
        for site in self.site_finder.find_sites(source):
            if site.generator == "obsidian":
                continue
            served_urls = self._served_urls
            url_paths = list(self._iter_url_paths(site, reference, source))
            if (
                any(served_urls.has_path(site, path) for path in url_paths)
                or served_urls.has_redirect(site, link_path)
                or served_urls.may_be_proxied(site, link_path, source)
                or served_urls.has_keyword(site, link_path)
                or any(served_urls.is_build_output(site, path) for path in url_paths or [reference.name])
            ):
                return True
        return False

    def is_ignored(self, reference: Reference) -> bool:
        """Return whether `[links] ignore` matches the target of `reference`, as written or as a path from the root."""
        if not self._ignored_targets or (reference.kind not in _LINK_KINDS and reference.kind != "wikilink"):
            return False
        link_path = get_link_path(reference)
        paths = [reference.name, link_path] if link_path.startswith("/") else [reference.name]
        # A URL path can name a directory without its trailing slash.
        return any(self._ignored_targets.matches(path.strip("/") + end) for path in paths for end in ("", "/"))

    def is_label_defined(self, label: str, source: str) -> bool:
        """Return whether a MkDocs site may define the link `label` for all its pages.

        It can append a file of definitions to each page, and mkdocs-autorefs resolves a label to any anchor,
        also of another site.
        """
        for site in self.site_finder.find_sites(source):
            config = self.site_finder.read_config(site) if site.generator == "mkdocs" else ""
            if _AUTOREFS_PLUGIN.search(config):
                return True
            for path in _MARKDOWN_PATH.findall(" ".join(_AUTO_APPEND_SETTING.findall(config))):
                for directory in (site.root, *site.content_roots):
                    labels = find_defined_labels(self.site_finder.read_text(directory, path))
                    if label.casefold() in map(str.casefold, labels):
                        return True
        return False

    def is_partial(self, path: str) -> bool:
        """Return whether a site includes `path` in other pages, whose anchors its own fragments can then name."""
        file = self._tree.get_absolute_path(path)
        return any(
            site.generator != "obsidian" and _PARTIAL_DIRECTORY.search(get_relative_path(file, site.content_roots[0]))
            for site in self.site_finder.find_sites(path)
        )

    def get_anchor_dialect(self, reference: Reference, source: str) -> AnchorDialect:
        """Return the rules, besides GitHub's, by which the fragment of `reference` can name a heading."""
        generators = {site.generator for site in self.site_finder.find_sites(source)}
        if reference.kind != "wikilink" and "mkdocs" in generators:
            return "mkdocs"
        # Middleman's renderers also turn punctuation into a word separator, as Obsidian does.
        separates_words = reference.kind == "wikilink" or not generators.isdisjoint(("obsidian", "middleman"))
        return "obsidian" if separates_words else "github"

    def _resolve_vault_path(self, vault: Site, link_path: str, source: str) -> str | None:
        """Resolve `link_path` as Obsidian does: ignoring case and `.md`, as a relative path or else as a suffix."""
        relative_path = casefold_path(posixpath.normpath(get_directory_prefix(source) + link_path))
        suffix = "/" + casefold_path(link_path.lstrip("/"))
        ranked_paths = []
        for path in self._find_by_name(link_path):
            file = self._tree.get_absolute_path(path)
            if "." not in posixpath.basename(path) or not is_inside(file, vault.root):
                continue
            vault_path = "/" + casefold_path(get_relative_path(file, vault.root))
            is_relative = casefold_path(path) in (relative_path, relative_path + ".md")
            is_full_path = vault_path in (suffix, suffix + ".md")
            is_suffix = vault_path.endswith((suffix, suffix + ".md"))
            if is_full_path or (not link_path.startswith("/") and (is_relative or is_suffix)):
                ranked_paths.append(
                    (not is_relative, not is_full_path, -count_shared_directories(path, source), len(path), path)
                )
        return self._tree.resolve_path(min(ranked_paths)[-1]) if ranked_paths else None

    def _iter_url_paths(self, site: Site, reference: Reference, source: str) -> Iterator[str]:
        """Yield each path from the bundle root that the URL path in `reference` can correspond to."""
        link_path = get_link_path(reference)
        if "\0" in link_path:
            return
        if link_path.startswith("/"):
            # `base` is the URL path of the whole site, or of the directory of its content that is the bundle root.
            base = (self._tree.config.links.base or "").strip("/")
            url_paths = list(dict.fromkeys((link_path.removeprefix(f"/{base}/").lstrip("/"), link_path.lstrip("/"))))
        else:
            content_root = site.content_roots[0]
            page = get_relative_path(self._tree.get_absolute_path(source), content_root)
            directories = [get_page_url(page), posixpath.dirname(page)]
            if not self.site_finder.has_directory_urls(site):
                directories = [posixpath.dirname(page)]
            if site.generator == "middleman" and reference.kind in ("image", "definition"):
                directories += ["", "images"]  # Its `image_tag` helper also looks in these.
            if site.generator == "mkdocs" and link_path.endswith(".md"):
                return  # MkDocs resolves a link to a source file only as a file path.
            url_paths = [posixpath.join(directory, link_path) for directory in directories]
        for url_path in url_paths:
            for content_root in site.content_roots:
                file = os.path.normpath(os.path.join(content_root, url_path))
                if is_inside(file, content_root):
                    yield get_relative_path(file, self._tree.root)

    def _resolve_url_path(self, site: Site, path: str) -> str | None:
        """Return the page or file that is served at `path`. Hugo lower-cases the URLs of pages."""
        if (path + "/").startswith(OUTSIDE_ROOT_PREFIX):
            return None
        stem = path.removesuffix(".html")
        stems = [stem]
        if site.generator == "hugo":
            folded_stem = casefold_path(stem).removesuffix(".md")
            similar_stems = (other.removesuffix(".md") for other in self._find_by_name(stem))
            stems += [other for other in similar_stems if casefold_path(other) == folded_stem]
        suffixes = (".md", *(f"/{name}" for name in SECTION_PAGE_NAMES))
        if site.generator == "middleman":
            suffixes = (MIDDLEMAN_PAGE_SUFFIX, *suffixes)
        candidates = [posixpath.normpath(stem + suffix) for stem in stems for suffix in suffixes]
        return next(filter(None, map(self._tree.resolve_path, (*candidates, path))), None)


def count_shared_directories(path: str, other_path: str) -> int:
    """Return the number of leading directories that two paths have in common."""
    return get_common_prefix(path, other_path).count("/")


def get_link_path(reference: Reference) -> str:
    """Return the percent-decoded target of `reference` without its query and fragment."""
    return unquote(reference.target.partition("#")[0].partition("?")[0])
