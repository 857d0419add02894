"""Reads the title, types, tags and namespace that listings show for a concept, and filters concepts by them.

Summaries are computed during the bundle scan, and are cached separately from the file metadata.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

import msgspec
from msgspec import Struct

from mif.model.concept import Concept
from mif.model.namespaces import add_root_underscore
from mif.model.okf import get_list_items
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.system.cache import Cache, CacheOption
from mif.system.paths import Strings, casefold_path, to_string_tuple
from mif.workspace.bundle import OpenBundle
from mif.workspace.scan import ScanBatch, ScannedFile
lazy from mif.edit.repair import try_repair_concept

TYPE_KEY_PATHS: tuple[KeyPath, ...] = (("extensions", "okf", "type"), ("type",), ("entity", "entity_type"))
_MAX_NAMESPACE_DEPTH = 200


class ConceptSummary(Struct, gc=False, array_like=True):
    """The fields that listings show. `types` has the original OKF type, the type and the entity type, where set."""

    title: str
    types: tuple[str, ...]
    tags: tuple[str, ...]
    namespace: str | None


class ConceptFilter:
    """Matches concepts that have any of `types`, all of `tags`, and any of `namespaces` or a descendant, ignoring case.

    A summary matches if it has a label from each of `label_groups`. The search index can evaluate that form too.
    """

    def __init__(self, types: Strings, tags: Strings, namespaces: Strings) -> None:
        groups = [
            {f"type:{casefold_path(type_name)}" for type_name in to_string_tuple(types)},
            *({f"tag:{casefold_path(tag)}"} for tag in to_string_tuple(tags)),
            {f"namespace:{_fold_namespace(namespace).rstrip('/')}" for namespace in to_string_tuple(namespaces)},
        ]
        self.label_groups = [group for group in groups if group]

    def __call__(self, summary: ConceptSummary) -> bool:
        """Return whether `summary` matches."""
        return not self.label_groups or not any(map(get_filter_labels(summary).isdisjoint, self.label_groups))


def get_filter_labels(summary: ConceptSummary) -> set[str]:
    """Return a label for each type and tag of `summary`, and for its namespace and each ancestor namespace."""
    components = _fold_namespace(summary.namespace or "").split("/", _MAX_NAMESPACE_DEPTH)
    return {
        *(f"type:{casefold_path(type_name)}" for type_name in summary.types),
        *(f"tag:{casefold_path(tag)}" for tag in summary.tags),
        *("namespace:" + "/".join(components[: depth + 1]) for depth in range(len(components))),
    }


def _fold_namespace(namespace: str) -> str:
    return add_root_underscore(casefold_path(namespace))


def get_type_names(data: JsonObject) -> tuple[str, ...]:
    """Return the original OKF type, the type and the entity type in the frontmatter `data`, where set."""
    values = (get_nested(data, *key_path) for key_path in TYPE_KEY_PATHS)
    return tuple(value for value in values if type(value) is str and value.strip())


def build_concept_summary(concept: Concept) -> ConceptSummary:
    """Return the summary of `concept`. A numeric or boolean tag keeps its source text."""
    concept = try_repair_concept(concept)
    data = concept.data
    tags = []
    for key_path, tag in get_list_items(data, "tags"):
        if type(tag) is str:
            tags.append(tag)
        elif type(tag) in (int, float, bool):
            tags.append(concept.get_source_text(key_path))
    namespace = data.get("namespace")
    return ConceptSummary(
        title=concept.title,
        types=get_type_names(data),
        tags=tuple(tags),
        namespace=namespace if type(namespace) is str else None,
    )


def read_concept_summaries(bundle: OpenBundle, paths: Collection[str], cache: CacheOption) -> dict[str, ConceptSummary]:
    """Return the summary of each of `paths`."""
    return dict(iter_concept_summaries(bundle, paths, cache))


def iter_concept_summaries(
    bundle: OpenBundle, paths: Collection[str], cache: CacheOption
) -> Iterator[tuple[str, ConceptSummary]]:
    """Scan `paths` immediately, and return an iterator that decodes their summaries one batch at a time."""
    summary_cache = Cache(
        False if bundle.is_standalone else cache, bundle.root, name="cards", record_type=ConceptSummary, settings=None
    )
    return _decode_batches(bundle.run_analysis(cache, partial(_summarize_batch, summary_cache), set(paths)))


def _summarize_batch(cache: Cache[ConceptSummary], batch: ScanBatch, groups: Iterable[list[ScannedFile]]) -> bytes:
    summaries = {}
    with cache.open_shard(batch.shard_name, batch.shard_paths) as shard:
        for group in groups:
            for file in group:
                path = file.metadata.path
                summary = shard.get_record(path, file.cache_key)
                if summary is None:
                    summary = build_concept_summary(file.concept)
                    shard.put_record(path, file.cache_key, summary)
                summaries[path] = summary
    return msgspec.msgpack.encode(summaries)


def _decode_batches(batches: list[bytes]) -> Iterator[tuple[str, ConceptSummary]]:
    """Yield the summaries in order, removing each batch from `batches` to release its memory."""
    decoder = msgspec.msgpack.Decoder(dict[str, ConceptSummary])
    batches.reverse()
    while batches:
        yield from decoder.decode(batches.pop()).items()
