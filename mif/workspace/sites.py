"""Detects the Obsidian vault, or the MkDocs, Hugo or Middleman site, that a file belongs to."""

import os
import posixpath
import re
from typing import Literal

from msgspec import Struct

from mif.system.paths import is_inside
from mif.workspace.file_tree import FileTree

# The files that a site serves at the URL of their directory.
SECTION_PAGE_NAMES = ("index.md", "_index.md", "README.md", "index.html.md")
# Middleman removes the extensions of template engines, so it serves `x.html.md` as `x.html`.
MIDDLEMAN_PAGE_SUFFIX = ".html.md"
MIDDLEMAN_CONFIG_FILES = ("config/tech-docs.yml", "config.rb")
MKDOCS_CONFIG_FILES = ("mkdocs.yml", "mkdocs.yaml", "zensical.toml")
HUGO_CONFIG_FILES = ("hugo.toml", "hugo.yaml", "hugo.yml", "hugo.json", "config/_default")
# Other programs use these names too, so they count only if they set `baseURL`.
_GENERIC_CONFIG_FILES = ("config.toml", "config.yaml", "config.yml")
_HUGO_BASE_URL = re.compile(r"^baseurl\s*[=:]", re.MULTILINE | re.IGNORECASE)
_DOCS_DIRECTORY = re.compile(r"""^docs_dir *[:=][ \t]*["']?([^\s"'#]+)""", re.MULTILINE)
_HUGO_DEFAULT_LANGUAGE = re.compile(r"""^defaultContentLanguage *[=:] *["']?([\w-]+)""", re.MULTILINE | re.IGNORECASE)
# A vault's repository often ignores `.obsidian`, which a fresh clone then lacks.
_OBSIDIAN_IGNORE_PATTERN = re.compile(r"^(?:\*\*)?/?\.obsidian\b", re.MULTILINE)
_LANGUAGE_CODE = re.compile(r"[a-z]{2}(?:[-_][a-zA-Z]{2,4})?")


class Site(Struct, frozen=True):
    """A vault or site. `root` has its configuration, and a URL path is relative to one of `content_roots`.

    All paths are absolute.
    """

    generator: Literal["obsidian", "mkdocs", "hugo", "middleman"]
    root: str
    content_roots: tuple[str, ...]


class SiteFinder:
    """Finds the sites of the files in `tree`. The search ends at the top of a git work tree."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        self._sites_by_directory: dict[str, tuple[Site, ...]] = {}
        self._texts_by_file: dict[str, str] = {}

    def find_sites(self, path: str) -> tuple[Site, ...]:
        """Return the sites that contain the file `path`, innermost first. A vault can also be published as a site."""
        file = self._tree.get_absolute_path(path)
        sites = []
        for site in self._find_enclosing_sites(os.path.dirname(file)):
            content_root = site.content_roots[0]
            if not is_inside(file, content_root):
                continue
            first_component = file[len(content_root) + 1 :].partition(os.sep)[0]
            if site.generator == "hugo" and _LANGUAGE_CODE.fullmatch(first_component):
                setting = _HUGO_DEFAULT_LANGUAGE.search(self.read_config(site))
                languages = dict.fromkeys((first_component, setting[1] if setting else "en"))
                language_roots = (os.path.join(content_root, language) for language in languages)
                sites.append(Site(site.generator, site.root, (*language_roots, *site.content_roots)))
            else:
                sites.append(site)
        if not sites and path.endswith(MIDDLEMAN_PAGE_SUFFIX):
            # The name identifies the generator also where the pages are not in their project.
            sites.append(Site("middleman", self._tree.root, (self._tree.root,)))
        return tuple(sites)

    def read_text(self, directory: str, name: str) -> str:
        """Return the text of the file `name` in `directory`, or "" if it cannot be read."""
        file = os.path.join(directory, name)
        if file not in self._texts_by_file:
            content = self._tree.read_file(file) if self._tree.has_file(file) else b""
            self._texts_by_file[file] = content.decode(errors="replace") if isinstance(content, bytes) else ""
        return self._texts_by_file[file]

    def read_config(self, site: Site) -> str:
        """Return the concatenated configuration files of `site`, which is not a vault."""
        if site.generator == "middleman":
            return "\n".join(self.read_text(site.root, name) for name in MIDDLEMAN_CONFIG_FILES)
        if site.generator == "mkdocs":
            return "\n".join(self.read_text(site.root, name) for name in MKDOCS_CONFIG_FILES)
        directories = (site.root, os.path.join(site.root, "config", "_default"))
        names = (*HUGO_CONFIG_FILES, *_GENERIC_CONFIG_FILES)
        return "\n".join(self.read_text(directory, name) for directory in directories for name in names)

    def has_directory_urls(self, site: Site) -> bool:
        """Return whether `site` may serve a page as `x/`, so that its relative links start from that directory."""
        return site.generator != "middleman" or "directory_indexes" in self.read_config(site)

    def _find_enclosing_sites(self, directory: str) -> tuple[Site, ...]:
        if directory not in self._sites_by_directory:
            parent = os.path.dirname(directory)
            is_top = parent == directory or self._has_any(directory, ".git")
            outer_sites = () if is_top else self._find_enclosing_sites(parent)
            self._sites_by_directory[directory] = (*self._detect_sites(directory), *outer_sites)
        return self._sites_by_directory[directory]

    def _detect_sites(self, directory: str) -> list[Site]:
        sites = []
        if self._has_any(directory, ".obsidian") or _OBSIDIAN_IGNORE_PATTERN.search(
            self.read_text(directory, ".gitignore")
        ):
            sites.append(Site("obsidian", directory, (directory,)))
        if self._has_any(directory, *MKDOCS_CONFIG_FILES):
            setting = _DOCS_DIRECTORY.search(self.read_config(Site("mkdocs", directory, ())))
            docs_directory = os.path.normpath(os.path.join(directory, setting[1] if setting else "docs"))
            sites.append(Site("mkdocs", directory, (docs_directory,)))
        if self._has_any(directory, "content") and (
            self._has_any(directory, *HUGO_CONFIG_FILES)
            or any(_HUGO_BASE_URL.search(self.read_text(directory, name)) for name in _GENERIC_CONFIG_FILES)
        ):
            content_roots = tuple(os.path.join(directory, name) for name in ("content", "static", "assets"))
            sites.append(Site("hugo", directory, content_roots))
        if self._has_any(directory, *MIDDLEMAN_CONFIG_FILES) and self._has_any(directory, "source"):
            sites.append(Site("middleman", directory, (os.path.join(directory, "source"),)))
        return sites

    def _has_any(self, directory: str, *names: str) -> bool:
        return any(self._tree.has_file(os.path.join(directory, name)) for name in names)


def get_page_url(path: str) -> str:
    """Return the URL path at which a site serves the file `path`, without a trailing slash."""
    directory, name = posixpath.split(path)
    return directory if name in SECTION_PAGE_NAMES else path.removesuffix(MIDDLEMAN_PAGE_SUFFIX).removesuffix(".md")
