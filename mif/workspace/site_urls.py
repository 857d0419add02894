"""Finds the link targets that a generated site serves although no file of the bundle is at their path."""

import fnmatch
import os
import posixpath
import re
from contextlib import suppress

from msgspec import Struct

from mif.errors import MifError
from mif.model.okf import get_list_items
from mif.model.targets import OUTSIDE_ROOT_PREFIX
from mif.syntax.anchors import slugify_heading
from mif.system.paths import casefold_path, get_relative_path, is_inside, iter_ancestors
from mif.workspace.file_tree import FileTree
from mif.workspace.sites import Site, SiteFinder, get_page_url
lazy from mif.system.ignore_query import find_ignored

_HUGO_LINK_HOOKS = ("layouts/_markup/render-link.html", "layouts/_default/_markup/render-link.html")
# Hugo generates these pages without a source file.
_HUGO_GENERATED_URL = re.compile(r"(?:tags|categories)(?:/.*)?|(?:.*/)?(?:index|sitemap)\.xml")
_HUGO_PAGE_SUFFIXES = (".md", ".markdown", ".html", ".adoc", ".org", ".rst")
_REDIRECT_SOURCE = re.compile(r"""^[ \t]*+(?:from *= *["'])?(/[^\s"']*)""", re.MULTILINE)
_MIDDLEMAN_TEMPLATE_SUFFIXES = ("", ".md", ".md.erb", ".erb", ".haml", ".slim", ".markdown")
# An entry of `redirects` in tech-docs.yml, or a `redirect` or `proxy` statement in config.rb.
_MIDDLEMAN_ROUTE = re.compile(
    r"""^[ \t]*+(?:["']?/([^\s"':]+)["']?:\s|(?:redirect|proxy)[ (]+["']/?([^"']+))""", re.MULTILINE
)
_MIDDLEMAN_COMPUTED_PROXY = re.compile(r"""^[ \t]*+proxy[ (]++(?!["'][^"'#]*["'])""", re.MULTILINE)
_DATE_PREFIX = re.compile(r"^\d{4}-\d\d?-\d\d?-")


class _PageUrls(Struct):
    """The case-folded URL `paths` of some pages, and the `names` in which a `permalinks` pattern can end for them."""

    paths: set[str]
    names: set[str]


class ServedUrls:
    """Tests the URLs of the sites in `tree`. Its results are valid until a file changes."""

    def __init__(self, tree: FileTree, site_finder: SiteFinder) -> None:
        self._tree = tree
        self._site_finder = site_finder
        self._page_urls_by_root: dict[str, _PageUrls] = {}
        self._redirects_by_root: dict[str, tuple[set[str], tuple[str, ...]]] = {}
        self._routes_by_root: dict[str, set[str]] = {}
        self._is_ignored_by_file: dict[str, bool] = {}

    def has_path(self, site: Site, path: str) -> bool:
        """Return whether `site` serves the missing `path`: from outside the bundle, or as another page's URL."""
        file = os.path.normpath(self._tree.get_absolute_path(path))
        if path.startswith(OUTSIDE_ROOT_PREFIX) and any(map(self._tree.has_file, (file, file + ".md"))):
            return True
        if site.generator == "middleman":
            return self._has_middleman_page(site, file)
        if site.generator != "hugo":
            return False
        content_root = next((root for root in site.content_roots if is_inside(file, root)), "")
        if not is_inside(content_root, os.path.join(site.root, "content")):
            return False
        url = casefold_path(get_relative_path(file, content_root)).removesuffix(".html")
        page_urls = self._get_page_urls(content_root)
        if _HUGO_GENERATED_URL.fullmatch(url) or url in page_urls.paths:
            return True
        return (
            posixpath.basename(url) in page_urls.names and "permalinks" in self._site_finder.read_config(site).lower()
        )

    def may_be_proxied(self, site: Site, link_path: str, source: str) -> bool:
        """Return whether a `proxy` with a computed path may generate the page `link_path` of a Middleman `site`.

        That is assumed for the URL paths below a top-level directory other than that of the page `source`.
        """
        if site.generator != "middleman" or not link_path.startswith("/"):
            return False
        section, separator, _ = link_path[1:].partition("/")
        if not separator or is_inside(
            self._tree.get_absolute_path(source), os.path.join(site.content_roots[0], section)
        ):
            return False
        is_page = link_path.endswith(".html") or not posixpath.splitext(link_path)[1]
        return is_page and bool(_MIDDLEMAN_COMPUTED_PROXY.search(self._site_finder.read_config(site)))

    def has_keyword(self, site: Site, link_path: str) -> bool:
        """Return whether `link_path` is a word that the link render hook of a Hugo site handles."""
        if site.generator != "hugo" or not link_path.isalnum():
            return False
        return any(f'"{link_path}"' in self._site_finder.read_text(site.root, name) for name in _HUGO_LINK_HOOKS)

    def has_redirect(self, site: Site, link_path: str) -> bool:
        """Return whether the `_redirects` file or the `netlify.toml` of `site` has a rule for `link_path`."""
        if site.root not in self._redirects_by_root:
            texts = [self._site_finder.read_text(root, "_redirects") for root in (site.root, *site.content_roots)]
            texts.append(self._site_finder.read_text(site.root, "netlify.toml"))
            # A rule for every path is a fallback such as an error page.
            sources = {source.rstrip("/") for source in _REDIRECT_SOURCE.findall("\n".join(texts))} - {"/*"}
            prefixes = tuple(source.removesuffix("*") for source in sources if source.endswith("*"))
            self._redirects_by_root[site.root] = sources, prefixes
        sources, prefixes = self._redirects_by_root[site.root]
        return link_path.rstrip("/") in sources or (link_path + "/").startswith(prefixes)

    def is_build_output(self, site: Site, path: str) -> bool:
        """Return whether git ignores the missing `path` or its page, which the build of `site` then generates."""
        file = os.path.normpath(self._tree.get_absolute_path(path))
        if file not in self._is_ignored_by_file:
            self._is_ignored_by_file[file] = False
            files = [file] if os.path.splitext(file)[1] else [file, file + ".md"]
            # Asking git is slow, so a pattern must end in the name of the file or of a missing directory.
            ancestors = [ancestor for ancestor in iter_ancestors(file) if is_inside(ancestor, site.root)]
            names = {os.path.basename(entry) for entry in (*files, *ancestors) if not self._tree.has_file(entry)}
            patterns = "\n".join(self._site_finder.read_text(ancestor, ".gitignore") for ancestor in ancestors).split()
            if any(fnmatch.filter(names, posixpath.basename(pattern.rstrip("/"))) for pattern in patterns):
                with suppress(MifError):
                    self._is_ignored_by_file[file] = bool(find_ignored(self._tree.root, files))
        return self._is_ignored_by_file[file]

    def _has_middleman_page(self, site: Site, file: str) -> bool:
        """Return whether a template or a route of the Middleman `site` generates the missing `file`."""
        if site.root not in self._routes_by_root:
            routes = _MIDDLEMAN_ROUTE.findall(self._site_finder.read_config(site))
            self._routes_by_root[site.root] = {os.path.join(site.content_roots[0], "".join(route)) for route in routes}
        output_files = (file, file + ".html", os.path.join(file, "index.html"))
        templates = (output + suffix for output in output_files for suffix in _MIDDLEMAN_TEMPLATE_SUFFIXES)
        return not self._routes_by_root[site.root].isdisjoint(output_files) or any(map(self._tree.has_file, templates))

    def _get_page_urls(self, content_root: str) -> _PageUrls:
        if content_root not in self._page_urls_by_root:
            page_urls = _PageUrls(set(), set())
            for path in self._tree.paths:
                file = self._tree.get_absolute_path(path)
                if path.endswith(_HUGO_PAGE_SUFFIXES) and is_inside(file, content_root):
                    self._add_page_urls(page_urls, path, get_relative_path(file, content_root))
            self._page_urls_by_root[content_root] = page_urls
        return self._page_urls_by_root[content_root]

    def _add_page_urls(self, page_urls: _PageUrls, path: str, content_path: str) -> None:
        """Add the URLs that the page at `path` has by its name and by its `url`, `slug` and `aliases`."""
        data = self._tree.read_concept(path).data
        default_url = get_page_url(posixpath.splitext(content_path)[0] + ".md").replace(" ", "-")
        parent_url, name = posixpath.split(default_url)
        urls = [default_url]
        for key, base in (("url", ""), ("slug", parent_url), ("aliases", parent_url)):
            urls += [posixpath.join(base, url) for _, url in get_list_items(data, key) if type(url) is str]
        page_urls.paths.update(casefold_path(posixpath.normpath(url).strip("/")).removesuffix(".html") for url in urls)
        names = [
            name,
            _DATE_PREFIX.sub("", name),
            str(data.get("slug", "")),
            slugify_heading(str(data.get("title", ""))),
        ]
        page_urls.names.update(map(casefold_path, filter(None, names)))
