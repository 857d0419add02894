"""Compute the target that a reference needs after a move, preserving the style in which it is written."""

import os
import posixpath
import re
from collections.abc import Iterator
from unicodedata import normalize
from urllib.parse import quote, unquote

from msgspec import Struct
from msgspec.structs import replace

from mif.edit.operations import EditError
from mif.messages import format_code
from mif.model.references import Reference, normalize_wikilink_target
from mif.model.targets import OUTSIDE_ROOT_PREFIX, format_rooted_target, get_directory_prefix, resolve_target
from mif.model.vocabulary import URN_PREFIX
from mif.refactor.relocation import RelocatedBundle
from mif.refactor.site_targets import iter_site_link_paths
from mif.syntax.markdown_links import WIKILINK_PATTERN
from mif.system.paths import casefold_path, get_relative_path

# The suffixes that a published site omits from a page URL, in the order in which `BundleIndex` tries them.
_OMITTED_SUFFIXES = (".md", "/index.md")
_HTML_SUFFIX = ".html"
# Distinguishes a broken path from other unresolved targets: a slug, a host name or a template placeholder.
_FILE_PATH_PATTERN = re.compile(r"(?!www\.)(?:\.\.?/[^{]*|[^{]*(?:\.[a-zA-Z]\w{0,4}|/))")
_ENCODED_NON_ASCII_PATTERN = re.compile(r"%[89a-fA-F]")
_UNSAFE_PATTERN = re.compile(r"\s|['`|$]")
_UNSAFE_OR_NON_ASCII_PATTERN = re.compile(r"[^ -~]|['`|$]")


class _PathStyle(Struct):
    """One way to interpret the path of a link.

    The path follows `prefix` and is relative to `old_base` (a bundle-relative prefix) before the move, and to
    `new_base` (absolute) after it. It ends in `url_suffix` where the file path ends in `omitted_suffix`.
    """

    old_base: str
    new_base: str
    prefix: str = ""
    omitted_suffix: str = ""
    url_suffix: str = ""


def compute_new_target(
    bundle: RelocatedBundle, reference: Reference, source_path: str, *, is_bracketed: bool = False
) -> str:
    """Return the target that `reference`, in the file at `source_path`, needs after the move.

    `is_bracketed` means that the target is in angle brackets and may contain spaces. Raise `EditError` if the
    reference cannot express the new path.
    """
    if reference.is_urn or reference.target.startswith("#"):
        return reference.target
    if reference.kind == "wikilink":
        return _compute_wikilink_target(bundle, reference, source_path)

    link_path = re.split("[#?]", reference.target, maxsplit=1)[0]
    site_target = _compute_site_target(bundle, reference, source_path, link_path, is_bracketed=is_bracketed)
    if site_target is not None:
        return site_target
    style, new_file = _resolve_link_path(bundle, reference, source_path, link_path)
    if new_file is None:
        return reference.target
    new_path = get_relative_path(new_file, style.new_base)
    if style.url_suffix and style.omitted_suffix == ".md":
        new_path = new_path.removesuffix(".md") + style.url_suffix
    elif style.omitted_suffix:
        url_path = _to_site_url_path(bundle, new_file, new_path)
        if url_path != new_path:
            new_path = url_path + style.url_suffix

    unchanged_path = get_relative_path(f"{style.new_base}/{unquote(link_path[len(style.prefix) :])}", style.new_base)
    if _to_nfc(unchanged_path) == _to_nfc(new_path):
        return reference.target
    query_and_fragment = reference.target[len(link_path) :]
    return _format_link_path(new_path, link_path, style.prefix, is_bracketed=is_bracketed) + query_and_fragment


def _compute_site_target(
    bundle: RelocatedBundle, reference: Reference, source_path: str, link_path: str, *, is_bracketed: bool
) -> str | None:
    """Return the new target of a link that resolves only by the rules of its vault or site, and otherwise None."""
    old_index = bundle.old_index
    target = old_index.resolve_reference(reference, source_path)
    if target == old_index.resolve_written_path(reference, source_path):
        # What the site serves from outside the bundle is no broken link, so it is not adjusted like one.
        is_url = target is None and not os.path.lexists(bundle.get_absolute_path(reference.name))
        return reference.target if is_url and old_index.site_links.is_served(reference, source_path) else None
    resolution = old_index.site_links.resolve_link(reference, source_path)
    if resolution is None:
        return None
    site, target = resolution
    new_source_path = bundle.get_new_path(source_path)
    new_target_path = bundle.get_new_path(target)
    candidates = [link_path]
    for path in iter_site_link_paths(bundle, site, unquote(link_path), source_path, target):
        prefix = "/" if path.startswith("/") else ""
        candidates.append(_format_link_path(path[len(prefix) :] or ".", link_path, prefix, is_bracketed=is_bracketed))
    is_moved = (new_source_path, new_target_path) != (source_path, target)
    for candidate in candidates:
        new_reference = Reference(reference.kind, resolve_target(candidate, new_source_path) or "", candidate)
        if bundle.new_index.resolve_reference(new_reference, new_source_path) == new_target_path:
            return candidate + reference.target[len(link_path) :]
    # `new_index` lacks unlisted files. The last candidate is the relative file path, which needs no site rule.
    return candidates[-1] + reference.target[len(link_path) :] if is_moved else reference.target


def _to_nfc(text: str) -> str:
    return normalize("NFC", text)


def _resolve_link_path(
    bundle: RelocatedBundle, reference: Reference, source_path: str, link_path: str
) -> tuple[_PathStyle, str | None]:
    """Return the style of `link_path`, and the absolute path that it must name after the move or None to keep it."""
    relocation = bundle.relocation
    target = bundle.old_index.resolve_reference(reference, source_path)
    styles = list(_iter_path_styles(bundle, reference, source_path, link_path))
    for style in styles:
        url_path = posixpath.normpath(f"./{style.old_base}{unquote(link_path[len(style.prefix) :])}")
        path = posixpath.normpath(url_path.removesuffix(style.url_suffix) + style.omitted_suffix)
        if (path + "/").startswith(OUTSIDE_ROOT_PREFIX):
            continue
        resolved_path = bundle.old_index.tree.resolve_path(path)
        if resolved_path and (resolved_path == target or (target is None and reference.kind == "okf")):
            linked_file = bundle.get_absolute_path(path)
            real_file = bundle.get_absolute_path(resolved_path)
            if _to_nfc(linked_file) == _to_nfc(real_file):
                return style, relocation.relocate(real_file)
            return style, relocation.relocate_through_symlinks(linked_file)

    # The link is broken, or its target is outside the bundle. Only a relative one changes.
    style = next(style for style in styles if not style.omitted_suffix)
    if style.prefix or reference.kind == "provenance":  # A lineage node may be a path in another system.
        return style, None
    linked_file = bundle.get_absolute_path(reference.name)
    if reference.name.startswith(OUTSIDE_ROOT_PREFIX) and os.path.lexists(linked_file):
        return style, relocation.relocate_through_symlinks(linked_file)
    # A broken link keeps pointing to the same location, because the missing file may be created later.
    source_file = bundle.get_absolute_path(source_path)
    is_source_moved = relocation.relocate(source_file) != source_file
    if is_source_moved and _FILE_PATH_PATTERN.fullmatch(link_path) and "\0" not in linked_file:
        return style, relocation.relocate(linked_file)
    return style, None


def _iter_path_styles(
    bundle: RelocatedBundle, reference: Reference, source_path: str, link_path: str
) -> Iterator[_PathStyle]:
    """Yield the possible interpretations of `link_path`, in order of precedence."""
    site_base = bundle.old_index.tree.config.links.base
    if link_path.startswith("/"):
        site_prefix = f"/{site_base.strip('/')}/" if site_base and site_base.strip("/") else "/"
        prefixes = [link_path[: len(site_prefix)], "/"] if (link_path + "/").startswith(site_prefix) else ["/"]
        styles = [_PathStyle(old_base="", new_base=bundle.new_root, prefix=prefix) for prefix in prefixes]
    else:
        new_source_file = bundle.relocation.relocate(bundle.get_absolute_path(source_path))
        styles = [_PathStyle(get_directory_prefix(source_path), os.path.dirname(new_source_file))]
        if site_base is not None:
            # A site serves `a.md` as the directory `a/`.
            styles.append(_PathStyle(source_path.removesuffix(".md") + "/", new_source_file.removesuffix(".md")))
        if reference.kind == "okf":
            # Up to version 0.2, OKF also resolves a relative path from the root.
            styles.append(_PathStyle("", bundle.new_root))

    if site_base is None:
        yield from styles
        return
    for style in styles:
        for suffix in _OMITTED_SUFFIXES:
            yield replace(style, omitted_suffix=suffix)
        yield style
    if link_path.endswith(_HTML_SUFFIX):
        for style in styles:
            for suffix in _OMITTED_SUFFIXES:
                yield replace(style, omitted_suffix=suffix, url_suffix=_HTML_SUFFIX)


def _to_site_url_path(bundle: RelocatedBundle, new_file: str, new_path: str) -> str:
    """Return `new_path` without the suffix that a site omits, unless that URL would resolve to another page."""
    if not new_file.endswith(os.sep + "index.md"):
        return new_path.removesuffix(".md")
    conflicting_page = get_relative_path(os.path.dirname(new_file), bundle.new_root) + ".md"
    if conflicting_page in bundle.new_index.tree.paths:
        return new_path
    return posixpath.dirname(new_path) or "."


def _format_link_path(new_path: str, link_path: str, prefix: str, *, is_bracketed: bool) -> str:
    """Encode `new_path` in the style of the old `link_path`. Unchanged segments keep their original text."""
    original_segments = {_to_nfc(unquote(segment)): segment for segment in link_path.split("/")}
    allows_spaces = " " in link_path or (is_bracketed and "%20" not in link_path)
    unsafe_pattern = _UNSAFE_OR_NON_ASCII_PATTERN if _ENCODED_NON_ASCII_PATTERN.search(link_path) else _UNSAFE_PATTERN

    def encode_segment(segment: str) -> str:
        encoded = unsafe_pattern.sub(lambda match: quote(match[0]), format_rooted_target(segment))[1:]
        return encoded.replace("%20", " ") if allows_spaces and segment == segment.strip() else encoded

    segments = new_path.split("/")
    text = "/".join(original_segments.get(_to_nfc(segment)) or encode_segment(segment) for segment in segments)
    if link_path.endswith("/") and not new_path.endswith(".md"):
        text += "/"
    if prefix:
        return prefix if new_path == "." else prefix.rstrip("/") + "/" + text

    resolved = resolve_target(text, "")
    parses_as_url_or_urn = not resolved or resolved.startswith(URN_PREFIX)
    if (link_path.startswith("./") or parses_as_url_or_urn) and segments[0] not in (".", ".."):
        return "./" + text
    return text


def _compute_wikilink_target(bundle: RelocatedBundle, reference: Reference, source_path: str) -> str:
    """Return the shortest wikilink target that resolves to the same file without becoming more ambiguous."""
    old_index = bundle.old_index
    name = reference.name
    target = old_index.resolve_reference(reference, source_path)
    if target is None:
        return reference.target
    # A wikilink that names a symlink follows the symlink, not its target.
    matching_paths = [path for path in old_index.find_by_name(name) if old_index.tree.resolve_path(path) == target]
    named_path = target if target in matching_paths or not matching_paths else matching_paths[0]
    new_source_path = bundle.get_new_path(source_path)
    new_target = bundle.get_new_path(target)
    old_possible_targets = set(map(bundle.get_new_path, old_index.find_possible_targets(reference, source_path)))

    *short_names, full_name = _list_wikilink_names(name, named_path, bundle.get_new_path(named_path), new_source_path)
    for candidate in (name, *short_names, full_name, new_target):
        new_reference = Reference("wikilink", normalize_wikilink_target(candidate), candidate)
        match = WIKILINK_PATTERN.fullmatch(f"[[{candidate}]]")
        if not match or match["target"] != candidate:
            continue
        if bundle.new_index.resolve_reference(new_reference, new_source_path) != new_target:
            continue
        possible_targets = bundle.new_index.find_possible_targets(new_reference, new_source_path)
        allowed_targets = old_possible_targets if candidate == name else {new_target}
        if candidate in (full_name, new_target) or possible_targets <= allowed_targets:
            return reference.target.replace(name, candidate, 1)
    raise EditError(
        f"cannot update the wikilink {format_code(name)}: no wikilink can refer to {format_code(new_target)}"
    )


def _list_wikilink_names(name: str, old_path: str, new_path: str, new_source_path: str) -> list[str]:
    """Return the names for `new_path` in the style in which `name` refers to `old_path`, shortest first."""
    file_name = casefold_path(name.rpartition("/")[2])
    has_extension = "." in file_name and casefold_path(old_path).endswith(file_name)
    if not has_extension:
        new_path = new_path.removesuffix(".md")
        if not file_name.endswith(".memory"):
            new_path = new_path.removesuffix(".memory")
    if name.startswith("/"):
        return ["/" + new_path]
    if name.startswith(("./", "../")):
        relative_path = posixpath.relpath("/" + new_path, "/" + get_directory_prefix(new_source_path))
        return [relative_path if relative_path.startswith("../") else "./" + relative_path]
    segments = new_path.split("/")
    is_full_path = "/" in name and name.count("/") == old_path.count("/")
    min_segment_count = len(segments) if is_full_path else min(name.count("/") + 1, len(segments))
    return ["/".join(segments[-count:]) for count in range(min_segment_count, len(segments) + 1)]
