"""Map the frontmatter keys of an OKF concept to MIF keys. docs/convert.md has the mapping table.

Every guess or repair adds a note kind from `results.NOTE_MESSAGES`, so that the report can list it.
"""

import re
from bisect import bisect_left
from operator import attrgetter, itemgetter
from typing import Any
from unicodedata import normalize

from mif.config import HalfLives
from mif.convert.context import ConversionContext, find_concept_path, resolve_source_concept
from mif.convert.record import normalize_timestamp
from mif.convert.type_inference import infer_mif_type
from mif.messages import truncate_at_word
from mif.model.concept import Concept, find_mirrors
from mif.model.datetimes import (
    SECONDS_PER_DAY,
    format_duration,
    format_instant,
    has_utc_offset,
    is_date_only,
    parse_duration,
    parse_instant,
    to_rfc3339,
)
from mif.model.okf import get_list_items, get_non_current_status, is_present
from mif.model.privacy import derive_local_namespace, is_local_concept, is_local_namespace
from mif.model.targets import extract_relationships, format_rooted_target, get_directory_prefix, resolve_target
from mif.model.vocabulary import (
    MAX_SUMMARY_LENGTH,
    URN_PREFIX,
    derive_namespace_suffix,
    derive_uuid,
    is_uuid,
    to_kebab_case,
)
from mif.spec.citations import build_website_citation, normalize_url
from mif.spec.conformance import build_level_defaults
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.markdown_parser import find_code_spans, get_link_label
from mif.syntax.text import SpanSet
from mif.system.history.pages import PageHistory

_SOURCE_TYPE = "external_import"
_DEFAULT_HALF_LIVES = HalfLives()
# From this OKF version on, a string in `tags` is one tag and not a comma-separated list.
_SINGLE_TAG_OKF_VERSION = (0, 3)
_BARE_URL = re.compile(r"(?<![(<\[\w\"])https?://[^\s<>\]]*[^\s<>\].,;:!?)\"'*]")


class FrontmatterMapper:
    """Builds `mif_data` from an OKF concept. Call `map_identity`, `map_metadata` and `map_references` in this order.

    `valid_data` has the source's keys that are already valid MIF; they take precedence over mapped values.
    `previous_data` is the frontmatter from a previous conversion of the file, whose `id` and `created` are kept.
    `history` is the file's git history.
    """

    def __init__(
        self,
        concept: Concept,
        valid_data: JsonObject,
        context: ConversionContext,
        previous_data: JsonObject,
        history: PageHistory,
    ) -> None:
        self.concept = concept
        self.okf_data = concept.data
        self.context = context
        self.previous_data = previous_data
        self.history = history
        self.mif_data = dict(valid_data)
        self.note_kinds: list[str] = []
        # The titles that `sources` specifies, by concept path, for use in mirror lines.
        self.link_labels: dict[str, str] = {}

    @property
    def okf_type(self) -> str | None:
        """The source's `type` as a string, or None if it has none."""
        value = self.okf_data.get("type")
        return str(value).strip() if is_present(value) else None

    def map_identity(self) -> None:
        """Map `aliases`, `id`, `type` and `namespace`."""
        aliases = self.okf_data.get("aliases")
        if type(aliases) is str and is_present(aliases):
            self.mif_data["aliases"] = [aliases]
        self._map_id()
        self._map_type()
        self._map_namespace()

    def map_metadata(self) -> None:
        """Map the timestamps, title, description, tags, provenance and lifecycle keys."""
        self._map_timestamps()
        self.mif_data |= {key: self.previous_data[key] for key in ("id", "created") if key in self.previous_data}
        self._infer_modified()
        self._map_title_and_summary()
        self._map_tags()
        verifications = self._get_current_verifications()
        self._map_provenance(verifications)
        if self.context.options.decay:
            latest_event = max(verifications, key=itemgetter(0))[1] if verifications else {}
            self._add_decay(self._convert_timestamp(latest_event.get("at")))
        self._map_stale_after()
        self._map_status()

    def map_references(self) -> None:
        """Map the citations and relationships, and add the keys that the requested level needs."""
        path = self.concept.path
        title_by_url, source_paths = self._resolve_sources()
        if self.concept.outline.sections:
            self._collect_body_citations(title_by_url)
            self._add_body_relationships()
        self._add_citations(title_by_url)

        edges = [("supersedes", predecessor) for predecessor in self.context.predecessors.get(path, ())]
        edges += [("derived-from", source_path) for source_path in source_paths]
        if self.context.options.link_relationships:
            edges += [("relates-to", linked_path) for linked_path in self._get_linked_concept_paths()]
        self._add_relationships(edges)
        self._add_level_keys()

    # Identity.

    def _map_id(self) -> None:
        """Keep a unique UUID. Otherwise derive one from the path, and keep another kind of id as an alias."""
        okf_id = self.okf_data.get("id")
        is_duplicate = self.concept.path in self.context.duplicate_id_paths
        if type(okf_id) is str and is_uuid(okf_id.removeprefix(URN_PREFIX)) and not is_duplicate:
            self.mif_data["id"] = okf_id.removeprefix(URN_PREFIX)
            return
        uuid = derive_uuid(self._get_uuid_name())
        while URN_PREFIX + uuid in self.context.reserved_urns:  # A concept that was moved keeps the id of its old path.
            uuid = derive_uuid(uuid)
        self.mif_data["id"] = uuid
        if is_duplicate:
            self.note_kinds.append("id-duplicate")
        elif is_present(okf_id) and type(okf_id) in (str, int, float):
            alias = okf_id if type(okf_id) is str else self.concept.get_source_text(("id",))
            if alias not in self.mif_data.get("aliases", ()):
                self._extend_list("aliases", [alias])
            self.note_kinds.append("id-aliased")

    def _get_uuid_name(self) -> str:
        """Return the name that the UUID is derived from: the bundle's name and the path, in NFC.

        If another file has the NFC path, the path is used as written, so that the two files get different ids.
        """
        path = normalize("NFC", self.concept.path)
        if path in self.context.concept_paths:
            path = self.concept.path
        return f"{normalize('NFC', self.context.options.name)}/{path.removesuffix('.md')}"

    def _map_type(self) -> None:
        okf_type = self.okf_type
        if okf_type is None:
            self.note_kinds.append("type-missing")
            okf_type = ""
        self.mif_data["type"] = self.context.options.types.get(okf_type.casefold()) or infer_mif_type(okf_type)

    def _map_namespace(self) -> None:
        """Derive a missing `namespace` from the type and directory. A local concept always stays in `_local`."""
        directory_suffix = derive_namespace_suffix(get_directory_prefix(self.concept.path))
        root = self.context.root_prefix + self.mif_data["type"]
        namespace = self.mif_data.setdefault("namespace", root + directory_suffix)
        if is_local_concept(self.concept) and not namespace.lower().startswith("_local"):
            okf_namespace = self.okf_data.get("namespace")
            scope = re.sub(r"(?is)^\W*_local", "", okf_namespace) if type(okf_namespace) is str else ""
            self.mif_data["namespace"] = "_local" + derive_namespace_suffix(scope)
        elif self.concept.path in self.context.implicitly_local_paths and not is_local_namespace(namespace):
            self.mif_data["namespace"] = derive_local_namespace(get_directory_prefix(self.concept.path))
            self.note_kinds.append("made-local")

    # Metadata.

    def _map_timestamps(self) -> None:
        """Map `modified` and `created`."""
        okf_data = self.okf_data
        modified = self._convert_first_timestamp(
            get_nested(okf_data, "generated", "at"), okf_data.get("timestamp"), okf_data.get("modified")
        )
        # If OKF's own timestamps are present, `date` may well be the date of the subject, so it is ignored.
        date = None
        if not modified and not is_present(okf_data.get("created")):
            date = self._convert_timestamp(okf_data.get("date"))
        if not modified:
            modified = self._convert_first_timestamp(okf_data.get("updated"), okf_data.get("lastmod"))
            if modified:
                self.note_kinds.append("modified-from-updated")
        if modified:
            self.mif_data["modified"] = modified
        created = self._convert_timestamp(okf_data.get("created"))
        self.mif_data["created"] = created or self._infer_created(date, modified)

    def _infer_created(self, date: str | None, modified: str | None) -> str:
        """Return `date` or the first commit time unless it is after `modified`, else `modified` or the current time."""
        if date and (not modified or _to_seconds(date) <= _to_seconds(modified)):
            self.note_kinds.append("created-from-date")
            return date
        commit_time = self.history.first_commit
        if commit_time is not None and (not modified or commit_time <= _to_seconds(modified)):
            self.note_kinds.append("created-from-git")
            return format_instant(commit_time)
        if modified:
            self.note_kinds.append("created-from-modified")
            return modified
        if self.history.revisions:  # A shallow clone can have revisions without the first commit.
            self.note_kinds.append("created-from-revision")
            return format_instant(self.history.revisions[0].time)
        self.note_kinds.append("created-from-now")
        return format_instant(self.context.now)

    def _infer_modified(self) -> None:
        """Set a missing `modified` to the time of the last revision, unless that precedes `created`."""
        revision_time = self.history.last_revision
        if "modified" in self.mif_data or revision_time is None:
            return
        if revision_time >= _to_seconds(self.mif_data["created"]):
            self.mif_data["modified"] = format_instant(revision_time)
            self.note_kinds.append("modified-from-git")

    def _map_title_and_summary(self) -> None:
        if type(self.okf_data.get("title")) in (int, float, bool):
            self.mif_data["title"] = self.concept.get_source_text(("title",))
        description = self.okf_data.get("description")
        if type(description) is str and description.strip() and "summary" not in self.mif_data:
            self.mif_data["summary"] = truncate_at_word(description, MAX_SUMMARY_LENGTH)
            if len(description) > MAX_SUMMARY_LENGTH:
                self.note_kinds.append("summary-cut")

    def _map_tags(self) -> None:
        """Convert a `tags` value that is not already a list of strings."""
        value = self.okf_data.get("tags")
        if "tags" in self.mif_data or not is_present(value):
            return
        if type(value) is str and self.context.okf_version < _SINGLE_TAG_OKF_VERSION:
            text = value.strip()[1:-1] if re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL) else value
            tags = [tag.strip().strip("'\"") for tag in text.split(",")]
            self.note_kinds.append("tags-split")
        else:
            tags = [
                tag if type(tag) is str else self.concept.get_source_text(key_path)
                for key_path, tag in get_list_items(self.okf_data, "tags")
                if type(tag) in (str, int, float, bool)
            ]
            self.note_kinds.append("tags-as-text")
        self._extend_list("tags", [tag for tag in tags if tag])

    def _get_current_verifications(self) -> list[tuple[float, JsonObject]]:
        """Return the `verified` events that are not older than `generated.at`, each with its time in seconds."""
        generated_value = get_nested(self.okf_data, "generated", "at")
        generated_time = parse_instant(generated_value)
        verifications = []
        for _, event in get_list_items(self.okf_data, "verified"):
            if is_present(get_nested(event, "by")):
                verified_time = parse_instant(event.get("at"))
                if verified_time is not None and (generated_time is None or verified_time >= generated_time):
                    verifications.append((verified_time, event))
        if verifications and generated_time is None and is_present(generated_value):
            # `generated.at` is unparsable, so no verification can be shown to be newer than the text.
            self.note_kinds.append("verification-uncounted")
            return []
        return verifications

    def _map_provenance(self, verifications: list[tuple[float, JsonObject]]) -> None:
        provenance = {"sourceType": _SOURCE_TYPE}
        agent = get_nested(self.okf_data, "generated", "by")
        if type(agent) is str and agent:
            provenance["agent"] = agent
        if not verifications:
            provenance["trustLevel"] = "uncertain"
        elif any(str(event["by"]).startswith("human:") for _, event in verifications):
            provenance["trustLevel"] = "high_confidence"
        else:
            provenance["trustLevel"] = "moderate_confidence"
        self._set_defaults("provenance", provenance)

    def _add_decay(self, last_review: str | None) -> None:
        """Add exponential decay, reinforced at the later of the timestamp `last_review` and the last revision."""
        if get_nested(self.mif_data, "temporal", "decay") is not None:
            return
        decay = {"model": "exponential", "halfLife": self._choose_half_life()}
        revision_time = self.history.last_revision
        if revision_time is not None and revision_time > _to_seconds(last_review or self.mif_data["created"]):
            decay["lastReinforced"] = format_instant(revision_time)
        elif last_review:
            decay["lastReinforced"] = last_review
        self._set_defaults("temporal", {"decay": decay})

    def _choose_half_life(self) -> str:
        """Return the half-life that mif.toml sets for the type, else the estimate from history, else the default."""
        concept_type = self.mif_data["type"]
        configured: str = getattr(self.context.half_lives, concept_type)
        if configured != getattr(_DEFAULT_HALF_LIVES, concept_type):
            return configured
        # An estimate changes with the time of conversion, which an update must not take for a change of the source.
        previous = get_nested(self.previous_data, "temporal", "decay", "halfLife")
        if self.context.histories and type(previous) is str and parse_duration(previous):
            return previous
        estimate = self.context.estimated_half_lives.get(self.concept.path)
        if estimate is None:
            return self._get_fallback_half_life(configured)
        self.note_kinds.append("half-life-estimated")
        return format_duration(round(estimate / SECONDS_PER_DAY) * SECONDS_PER_DAY)

    def _get_fallback_half_life(self, type_default: str) -> str:
        """Return the half-life of a concept that has neither a configured nor an estimated one."""
        return type_default

    def _map_stale_after(self) -> None:
        """Map `stale_after` to `temporal.validUntil`, unless it precedes `validFrom`."""
        stale_after = self.okf_data.get("stale_after")
        if not is_present(stale_after):
            return
        if to_rfc3339(stale_after):
            valid_until = self._convert_timestamp(stale_after)
        else:
            valid_until = self.mif_data["created"]
            self.note_kinds.append("stale-unreadable")
        valid_from = parse_instant(get_nested(self.mif_data, "temporal", "validFrom"))
        if valid_from is None or valid_from <= _to_seconds(valid_until):
            # `validUntil` becomes the first key, and an existing value is kept.
            self.mif_data["temporal"] = {"validUntil": valid_until} | (self.mif_data.get("temporal") or {})

    def _map_status(self) -> None:
        status = self.okf_data.get("status")
        if is_present(status) and status != "stable" and type(status) not in (dict, list):
            self._set_defaults("properties", {"status": status})
            self.note_kinds.append("status-kept")
        if status != "deprecated" and get_non_current_status(self.okf_data):
            self.note_kinds.append("status-unknown")
        successor = self.okf_data.get("superseded_by")
        has_successor = status == "deprecated" and type(successor) is str and successor
        if has_successor and not resolve_source_concept(str(successor), self.concept.path, self.context.concept_paths):
            self.note_kinds.append("successor-missing")

    # References.

    def _resolve_sources(self) -> tuple[dict[str, Any], list[str]]:
        """Return the entries of `sources` that are URLs, as titles by URL, and the paths of those that are concepts."""
        title_by_url: dict[str, Any] = {}
        concept_paths = []
        for _, source in get_list_items(self.okf_data, "sources"):
            resource = get_source_resource(source)
            if not resource:
                self.note_kinds.append("source-unmapped")
                continue
            title = get_nested(source, "title")
            url = normalize_url(resource)
            if url:
                title_by_url.setdefault(url, title)
                if url != resource:
                    self.note_kinds.append("url-encoded")
                continue
            resolved = resolve_source_concept(resource, self.concept.path, self.context.concept_paths)
            if not resolved:
                self.note_kinds.append("source-unmapped")
                continue
            concept_paths.append(resolved.path)
            if type(title) is str and title.strip():
                self.link_labels[resolved.path] = title
            if resolved.is_root_relative:
                self.note_kinds.append("source-from-root")
        return title_by_url, concept_paths

    def _collect_body_citations(self, title_by_url: dict[str, Any]) -> None:
        """Add the links and bare URLs in the body's Citations sections to `title_by_url`, in document order."""
        body = self.concept.body
        outline = self.concept.outline
        sections = [section for section in outline.sections if section.name == "citations"]
        if not sections:
            return
        initial_count = len(title_by_url)
        code_spans = SpanSet(find_code_spans(body))
        get_start = attrgetter("start")
        all_links = sorted(outline.links, key=get_start)
        for section in sections:
            start_index = bisect_left(all_links, section.start, key=get_start)
            end_index = bisect_left(all_links, section.end, key=get_start)
            links = all_links[start_index:end_index]
            citations = [(link.start, link.target, get_link_label(body, link)) for link in links if link.form == "link"]
            link_spans = SpanSet((link.start, link.end) for link in links)
            for match in _BARE_URL.finditer(body, section.start, section.end):
                if match.start() not in link_spans and match.start() not in code_spans:
                    citations.append((match.start(), match[0], ""))
            for _, target, label in sorted(citations):
                url = normalize_url(target)
                if url:
                    title_by_url.setdefault(url, label)
        if len(title_by_url) > initial_count:
            self.note_kinds.append("citations-lifted")

    def _add_body_relationships(self) -> None:
        """Add a relationship for each item of the body's Relationships section that the frontmatter lacks."""
        path = self.concept.path
        existing_edges = {
            (relationship_type, resolve_target(target, path) or target)
            for _, relationship_type, target in extract_relationships(self.mif_data)
        }
        existing_types = {relationship_type for relationship_type, _ in existing_edges}
        relationships = []
        for mirror in find_mirrors(self.concept.outline, existing_types):
            relationship_type = to_kebab_case(mirror.relationship_type)
            target = mirror.link.target
            if (relationship_type, resolve_target(target, path) or target) not in existing_edges:
                relationships.append({"type": relationship_type, "target": target})
        if relationships:
            self._extend_list("relationships", relationships)
            self.note_kinds.append("relationships-lifted")

    def _add_citations(self, title_by_url: dict[str, Any]) -> None:
        cited_urls = {citation["url"] for citation in self.mif_data.get("citations", ())}
        citations = [
            build_website_citation(url, title, "source") for url, title in title_by_url.items() if url not in cited_urls
        ]
        self._extend_list("citations", citations)

    def _get_linked_concept_paths(self) -> list[str]:
        """Return the paths of the concepts that the body links to."""
        links = self.concept.outline.links
        targets = (resolve_target(link.target, self.concept.path) for link in links if link.form == "link")
        paths = (find_concept_path(target, self.context.concept_paths) for target in targets)
        return [path for path in paths if path]

    def _add_relationships(self, edges: list[tuple[str, str]]) -> None:
        """Add `edges`, which are pairs of a type and a target path, except duplicates and self-references."""
        if not edges:
            return
        path = self.concept.path
        existing_edges = {
            (relationship_type, resolve_target(target, path))
            for _, relationship_type, target in extract_relationships(self.mif_data)
        }
        existing_targets = {target for _, target in existing_edges}
        relationships = []
        for relationship_type, target in edges:
            if target == path or (relationship_type, target) in existing_edges:
                continue
            # `relates-to` adds no information to another relationship with the same target.
            if relationship_type == "relates-to" and target in existing_targets:
                continue
            existing_edges.add((relationship_type, target))
            existing_targets.add(target)
            relationships.append({"type": relationship_type, "target": format_rooted_target(target)})
        self._extend_list("relationships", relationships)

    def _add_level_keys(self) -> None:
        level = self.context.options.level
        if not level:
            return
        for key_path, value in get_missing_level_values(self.mif_data, level, self.concept.path).items():
            if len(key_path) == 1:
                self.mif_data[str(key_path[0])] = value
            else:
                self._set_defaults(str(key_path[0]), {str(key_path[1]): value})
            self.note_kinds.append(f"{key_path[-1]}-assumed")

    # Helpers. `mif_data` shares its nested values with the source, so they are replaced and never mutated.

    def _set_defaults(self, key: str, defaults: JsonObject) -> None:
        """Add the entries of `defaults` that the mapping at `key` lacks."""
        existing = self.mif_data.get(key)
        if existing is None:
            self.mif_data[key] = defaults
        else:
            self.mif_data[key] = existing | {name: value for name, value in defaults.items() if name not in existing}

    def _extend_list(self, key: str, items: list[Any]) -> None:
        if items:
            self.mif_data[key] = [*self.mif_data.get(key, ()), *items]

    def _convert_timestamp(self, value: Any) -> str | None:
        """Return `value` in RFC 3339 format, or None if it is absent or unparsable. Note any assumption made."""
        if not is_present(value):
            return None
        timestamp = normalize_timestamp(value)
        if timestamp == value:
            return timestamp
        text = str(value)
        if timestamp is None:
            self.note_kinds.append("time-unreadable")
        elif len(text) > len("YYYYMMDD") and text.replace(".", "").isdecimal():
            self.note_kinds.append("time-from-epoch")
        elif not has_utc_offset(text):
            self.note_kinds.append("date-as-midnight" if is_date_only(text) else "time-as-utc")
        return timestamp

    def _convert_first_timestamp(self, *values: Any) -> str | None:
        """Return the first of `values` that is a valid timestamp, in RFC 3339 format, or None."""
        for value in filter(None, values):
            timestamp = self._convert_timestamp(value)
            if timestamp:
                return timestamp
        return None


def get_missing_level_values(data: JsonObject, level: int, path: str) -> dict[KeyPath, Any]:
    """Return the values that the concept at `path` needs to reach `level`.

    A `validUntil` or `decay` in `temporal` does not substitute for `recordedAt`.
    """
    temporal_keys = ("recordedAt", "validFrom")
    temporal = {key: data["temporal"][key] for key in temporal_keys if get_nested(data, "temporal", key)}
    values = build_level_defaults(data | {"temporal": temporal}, level, path, _SOURCE_TYPE)
    valid_from = values.get(("temporal", "validFrom"))
    valid_until = get_nested(data, "temporal", "validUntil")
    if valid_from and valid_until and _to_seconds(valid_until) < _to_seconds(valid_from):
        values["temporal", "validFrom"] = valid_until
    return values


def get_source_resource(source: Any) -> str | None:
    """Return the resource of an OKF `sources` entry, which is a mapping or a string, or None if it has none."""
    resource = source.get("resource") if type(source) is dict else source
    return resource if type(resource) is str and resource.strip() else None


def _to_seconds(timestamp: Any) -> float:
    """Return `timestamp` in epoch seconds, or 0 if it is unparsable."""
    return parse_instant(timestamp) or 0
