"""Detects directories of plain markdown, which is neither MIF nor OKF, and the site generators that publish them."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mif.model.metadata import FileMetadata, extract_metadata, is_mif_concept
from mif.model.okf import get_okf_version
from mif.model.vocabulary import is_uuid
from mif.syntax.errors import ReadFault
from mif.system.cache import CacheOption
from mif.system.paths import find_git_root, is_inside, iter_ancestors
from mif.workspace.bundle import OpenBundle
from mif.workspace.sites import HUGO_CONFIG_FILES, MKDOCS_CONFIG_FILES

_SAMPLE_SIZE = 20
# A lone file without frontmatter is as likely to be an unfinished concept.
_MIN_PAGE_COUNT = 2
# Frontmatter whose first entry is a UUID `id`, as in most MIF concepts.
_LEADING_ID = re.compile(rb"---\r?\nid: ([\w-]+)\r?\n\w")


class SiteGenerator(NamedTuple):
    """A static site generator, identified by any of `config_files` in its project directory.

    `content_directories` are the directories of the project that it reads pages from; "" is the whole project.
    `conflict` is why it cannot publish MIF concepts unchanged, or empty if it can.
    """

    name: str
    config_files: tuple[str, ...]
    content_directories: tuple[str, ...]
    conflict: str = ""


def _with_suffixes(stem: str, suffixes: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{suffix}" for suffix in suffixes.split())


_SCRIPT_SUFFIXES = "js ts mjs cjs mts"
_SITE_GENERATORS = (
    SiteGenerator(
        "Hugo",
        (*HUGO_CONFIG_FILES, "archetypes/default.md"),
        ("content",),
        conflict="which selects a page's layout by its `type`",
    ),
    SiteGenerator(
        "Docusaurus",
        _with_suffixes("docusaurus.config", _SCRIPT_SUFFIXES),
        ("docs", "blog", "versioned_docs", "i18n", "src"),
        conflict="which builds a page's URL and its sidebar entry from its `id`",
    ),
    SiteGenerator("mdBook", ("book.toml",), ("src",), conflict="which shows frontmatter as text"),
    SiteGenerator("MkDocs", MKDOCS_CONFIG_FILES, ("docs",)),
    SiteGenerator("Middleman", ("config/tech-docs.yml", "source/layouts"), ("source",)),
    SiteGenerator("Astro", _with_suffixes("astro.config", _SCRIPT_SUFFIXES), ("src",)),
    SiteGenerator("VitePress", (".vitepress",), ("",)),
    SiteGenerator("VuePress", (".vuepress",), ("",)),
    SiteGenerator("Eleventy", (".eleventy.js", *_with_suffixes("eleventy.config", _SCRIPT_SUFFIXES)), ("",)),
    SiteGenerator("Jekyll", ("_config.yml", "_config.yaml"), ("",)),
    SiteGenerator("GitBook", (".gitbook.yaml",), ("",)),
    SiteGenerator("DocFX", ("docfx.json",), ("",)),
)


def find_site_generator(root: str) -> SiteGenerator | None:
    """Return the generator whose project is `root`, or whose content includes it. The search stays in the work tree."""
    for project in _iter_project_directories(root):
        for generator in _SITE_GENERATORS:
            content_directories = (os.path.join(project, name).rstrip(os.sep) for name in generator.content_directories)
            is_published = project == root or any(is_inside(root, directory) for directory in content_directories)
            if is_published and any(os.path.exists(os.path.join(project, name)) for name in generator.config_files):
                return generator
    return None


def is_plain_markdown(bundle: OpenBundle, files: Collection[FileMetadata]) -> bool:
    """Return whether `files`, the pages of `bundle`, are plain markdown.

    They are if OKF is not declared, most are not MIF, and most have no `type` or a site generator publishes them.
    """
    if bundle.config.profile == "okf" or get_okf_version(bundle.read_concept("index.md")):
        return False
    if 2 * sum(map(_may_be_mif, files)) >= len(files):
        return False
    untyped_count = sum(metadata.type is None and metadata.read_status in ("read", "plain") for metadata in files)
    return 2 * untyped_count > len(files) or find_site_generator(bundle.root) is not None


def is_unconfigured_markdown(bundle: OpenBundle, cache: CacheOption) -> bool:
    """Return whether the unmarked `bundle` is plain markdown without any MIF concept, so that no MIF rule can apply.

    A sample rejects most other bundles before the index is built, which the linter does in its own pass.
    """
    paths = bundle.file_list.concepts
    if len(paths) < _MIN_PAGE_COUNT:
        return False
    if _starts_with_uuid(bundle.read_raw(paths[0])):  # A run with a warm cache then loads no parser.
        return False
    sample = []
    for path in paths[:: len(paths) // _SAMPLE_SIZE + 1]:
        sample.append(extract_metadata(bundle.read_concept(path), line_limit=0))
        if _may_be_mif(sample[-1]):
            return False
    if all(metadata.type for metadata in sample) and not is_plain_markdown(bundle, sample):
        return False
    files = list(map(bundle.get_index(cache).metadata.__getitem__, paths))
    return not any(map(_may_be_mif, files)) and is_plain_markdown(bundle, files)


def _starts_with_uuid(raw: bytes | ReadFault) -> bool:
    """Return whether the first frontmatter entry of `raw` is a UUID `id`, without parsing it."""
    match = _LEADING_ID.match(raw) if isinstance(raw, bytes) else None
    return bool(match and is_uuid(match[1].decode()))


def _may_be_mif(metadata: FileMetadata) -> bool:
    """Return whether a file is a MIF concept, has a UUID, or has an `id` in frontmatter that cannot be parsed."""
    return is_mif_concept(metadata) or bool(metadata.urn) or (metadata.read_status == "faulty" and metadata.id == "")


def _iter_project_directories(root: str) -> Iterator[str]:
    """Yield `root` and its ancestors up to the git root or, outside a work tree, up to its parent."""
    boundary = find_git_root(root) or os.path.dirname(root)
    return (directory for directory in iter_ancestors(root) if is_inside(directory, boundary))
