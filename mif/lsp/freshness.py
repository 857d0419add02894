"""Describe a concept's strength and lifecycle state, for hovers and inlay hints."""

from functools import partial

from lsprotocol import types

from mif.decay.candidates import CandidateCriteria, find_earliest_time
from mif.decay.policies import get_recorded_anchor
from mif.lifecycle.strength import DecayReport, Strength, strengths
from mif.lsp.session import DocumentContext
from mif.model.datetimes import to_datetime
from mif.model.temporal import find_temporal_key_paths
from mif.model.vocabulary import is_reserved_file
from mif.syntax.data import KeyPath, get_nested


def get_inlay_hints(document: DocumentContext, params: types.InlayHintParams) -> list[types.InlayHint]:
    """Return a hint with the current strength if the concept decays and the hint's line is in `params.range`."""
    report = _compute_decay_report(document, document.path)
    if report is None:
        return []
    row = report.concepts[0]
    key_path = find_decay_key_path(document)
    if not (row.model or row.tier) and key_path[-1] in ("temporal", "created"):
        return []
    concept = document.concept
    key_start, _ = concept.get_span(key_path, key=True)
    key_line = concept.text[key_start : concept.yaml_end].partition("\n")[0].rstrip()
    position = document.text.get_position(key_start + len(key_line))
    if not params.range.start.line <= position.line <= params.range.end.line:
        return []
    return [types.InlayHint(position, _format_strength(row), padding_left=True)]


def describe_state(document: DocumentContext, path: str) -> str:
    """Return the state of the concept at `path`, such as "current, pinned, strength 0.80", or "" if it has none."""
    report = _compute_decay_report(document, path)
    if report is None:
        return ""
    row = report.concepts[0]
    labels = []
    if row.archived:
        labels.append("archived")
    if row.superseded:
        labels.append(f"superseded by /{document.index.get_successors(report.now.timestamp())[path]}")
    if row.state != "current" or not labels:
        labels.append(row.state)
    if row.pinned:
        labels.append("pinned")
    if row.model or row.tier:
        labels.append(_format_strength(row))
    return ", ".join(labels)


def describe_decay(document: DocumentContext) -> list[str]:
    """Return paragraphs with the strength, the date when the concept becomes a GC candidate, and the formula."""
    report = _compute_decay_report(document, document.path, explain=True)
    metadata = document.index.metadata.get(document.path)
    if report is None:
        if metadata and metadata.error_message:
            return [f"Its strength cannot be computed: {metadata.error_message}"]
        return []
    row = report.concepts[0]
    assert metadata
    assert metadata.timeline
    assert row.explanation
    get_gc_reasons = partial(CandidateCriteria(document.bundle.config).get_gc_reasons, metadata.timeline)
    search_start = min(row.anchor.time.timestamp(), get_recorded_anchor(metadata.timeline)[1])
    candidate_time = find_earliest_time(get_gc_reasons, search_start)
    if candidate_time is None:
        forecast = "It is archived." if row.archived else "It never becomes a GC candidate."
    elif candidate_time <= report.now.timestamp():
        forecast = f"It has been a GC candidate since {to_datetime(candidate_time).date()}."
    else:
        forecast = f"It becomes a GC candidate on {to_datetime(candidate_time).date()}."
    return [
        f"{_format_strength(row).capitalize()} on {report.now.date()}, under the policy {report.policy}.",
        forecast,
        f"{row.explanation.formula} = {row.explanation.numbers}",
    ]


def find_decay_key_path(document: DocumentContext) -> KeyPath:
    """Return the key at which the strength is displayed: `temporal.decay`, or else the closest related key."""
    data = document.concept.data
    if get_nested(data, "temporal", "decay") is not None:
        return ("temporal", "decay")
    model_key_path = find_temporal_key_paths(data).get("model")
    if model_key_path:
        return model_key_path
    return ("temporal",) if "temporal" in data else ("created",)


def _compute_decay_report(document: DocumentContext, path: str, *, explain: bool = False) -> DecayReport | None:
    """Return a report whose only row is the concept at `path`, or None if that file has no strength."""
    metadata = document.index.metadata.get(path)
    if not metadata or not metadata.timeline or is_reserved_file(path):
        return None
    file = document.bundle.get_absolute_path(path)
    report = strengths(document.session.workspace, file, root=document.root_option, explain=explain, cache=False)
    return report if report.concepts else None


def _format_strength(row: Strength) -> str:
    label = f"strength {row.strength:.2f}"
    return f"{label}, {row.tier}" if row.tier else label
