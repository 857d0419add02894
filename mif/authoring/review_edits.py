"""Builds the edits that record a review in a page, and that postpone its expiry."""

import math
from typing import Any, NamedTuple

from mif.decay.policies import DecayPolicy, compute_ttl_expiry, get_recorded_anchor
from mif.edit.engine import apply_edits
from mif.edit.operations import AppendItems, Edit, EditError, SetValue
from mif.edit.toml_frontmatter import TOML_FRONTMATTER, set_toml_values
from mif.freshness.conventions import ReviewConvention
from mif.freshness.declarations import REVIEW_COMMENT
from mif.lifecycle.strength import build_strength_edits
from mif.lifecycle.usage import build_decay_restart_edits
from mif.model.concept import Concept
from mif.model.datetimes import SECONDS_PER_DAY, format_duration, format_instant, is_date_only
from mif.model.okf import ACTOR_PATTERN
from mif.model.temporal import Timeline, TimelineError, find_temporal_key_paths, parse_timeline
from mif.syntax.data import JsonObject, KeyPath, get_nested
from mif.syntax.yaml_emitter import VerbatimValue, emit_document, unwrap_verbatim


class Review(NamedTuple):
    """Who reviewed a page and when, and until when it is valid if that was given."""

    reviewer: str
    time: float
    until: float | None


def build_record_edits(page: Concept, data: JsonObject, convention: ReviewConvention, review: Review) -> list[Edit]:
    """Return the edits that record `review` under the key of `convention` in `data`, the frontmatter of `page`."""
    key_path = convention.key_path
    text = convention.format_time(review.time)
    old_value = get_nested(data, *key_path)
    if convention.is_event:
        return _build_event_edits(page, key_path, old_value, text, review.reviewer)
    edits: list[Edit] = []
    if type(old_value) is list:
        edits += [] if text in old_value else [AppendItems(key_path, [text])]
    else:
        # A site generator may need a YAML timestamp, which the emitter would quote.
        edits.append(SetValue(key_path, VerbatimValue(text, f" {convention.quote}{text}{convention.quote}")))
    if convention.reviewer_key:
        reviewer_path = (*key_path[:-1], convention.reviewer_key)
        is_list = type(get_nested(data, *reviewer_path)) is list
        value = [review.reviewer] if is_list else review.reviewer
        edits += [] if get_nested(data, *reviewer_path) == value else [SetValue(reviewer_path, value)]
    return edits


def build_expiry_edits(data: JsonObject, timeline: Timeline | None, until: float, *, is_mif: bool) -> list[Edit]:
    """Return the edits that make a page expire at `until`. A `ttl` that ends earlier is extended by whole days."""
    if timeline and timeline.valid_from is not None and timeline.valid_from >= until:
        raise EditError(f"it would expire before its `validFrom`, {format_instant(timeline.valid_from)}")
    temporal_paths = find_temporal_key_paths(data)
    key_paths: list[KeyPath] = [temporal_paths["validUntil"]] if "validUntil" in temporal_paths else []
    key_paths += [("stale_after",)] if "stale_after" in data else []
    edits: list[Edit] = []
    if timeline and compute_ttl_expiry(timeline) < until:
        day_count = math.ceil((until - get_recorded_anchor(timeline)[1]) / SECONDS_PER_DAY)
        ttl_path = temporal_paths.get("ttl", ("temporal", "ttl"))
        edits.append(SetValue(ttl_path, format_duration(day_count * SECONDS_PER_DAY)))
    elif not key_paths:
        key_paths.append(("temporal", "validUntil") if is_mif else ("stale_after",))
    for key_path in key_paths:
        old_value = get_nested(data, *key_path)
        text = format_instant(until)
        if key_path == ("stale_after",) and type(old_value) is str and is_date_only(old_value):
            text = text.removesuffix("T00:00:00Z")
        edits.append(SetValue(key_path, text))
    return edits


def restart_decay(concept: Concept, time: float, policy: DecayPolicy) -> Concept:
    """Return `concept` with `lastReinforced` at `time` unless that is later, and with any stored strength updated."""
    try:
        timeline = parse_timeline(concept, line_limit=len(concept.text))
        if timeline.model in (None, "none") or time < max(timeline.last_reinforced or 0, timeline.created or 0):
            return concept
        edits: list[Edit] = [*build_decay_restart_edits(concept.path, concept.data, format_instant(time))]
        if edits and timeline.stored_strength is not None:
            timeline.last_reinforced = time
            edits += build_strength_edits(concept.data, policy.compute_strength(timeline, time))
    except TimelineError:
        return concept
    return apply_edits(concept, edits)


def apply_page_edits(page: Concept, edits: list[Edit]) -> Concept:
    """Return `page` with the frontmatter `edits` applied. It may have TOML frontmatter, or none yet."""
    if not edits:
        return page
    is_toml = bool(TOML_FRONTMATTER.match(page.text))
    if not is_toml and not page.lacks_frontmatter:
        return apply_edits(page, edits)
    values = {str(edit.key_path[0]): edit.value for edit in edits if type(edit) is SetValue and len(edit.key_path) == 1}
    plain_values = unwrap_verbatim(values)
    if not is_toml:
        text = emit_document(values, page.newline + page.text, page.newline)
    elif len(values) == len(edits) and all(type(value) is str for value in plain_values.values()):
        text = set_toml_values(page.text, plain_values, page.newline)
    else:
        raise EditError("only a date can be updated in TOML frontmatter, not a table or an array; edit it by hand")
    return Concept.from_output(page.path, (page.bom + text).encode())


def set_review_comment(page: Concept, review: Review) -> Concept:
    """Return `page` with `review` in an HTML comment, which replaces the last one or is appended."""
    reviewer = review.reviewer.replace("--", "-").replace(">", "").replace("<", "")
    comment = f"<!-- last_reviewed: {format_instant(review.time).partition('T')[0]} by {reviewer} -->"
    matches = list(REVIEW_COMMENT.finditer(page.text))
    if matches:
        text = page.text[: matches[-1].start()] + comment + page.text[matches[-1].end() :]
    else:
        separator = page.newline * (1 if page.text.endswith("\n") else 2)
        text = page.text + separator + comment + page.newline
    return Concept.from_output(page.path, (page.bom + text).encode())


def _build_event_edits(page: Concept, key_path: KeyPath, old_value: Any, text: str, reviewer: str) -> list[Edit]:
    """Return the edits that record an event. `verified` keeps its earlier events; another mapping is updated."""
    is_verified = key_path[-1] == "verified"
    event = {"by": _to_actor(reviewer) if is_verified else reviewer, "at": text}
    if old_value and type(old_value) is list:
        _, node, _ = page.get_root_node(key_path).find_deepest_node((*key_path, 0)) if page.data else (None, None, 0)
        # The emitter writes a verbatim list item in flow style.
        item = VerbatimValue(event, "") if node and node.is_flow else event
        return [] if event in old_value else [AppendItems(key_path, [item])]
    if type(old_value) is not dict:
        if old_value:
            raise EditError(f"`{'.'.join(map(str, key_path))}` has a value that is not a review; rename or remove it")
        return [SetValue(key_path, [event] if is_verified else event)]
    if is_verified and old_value.get("by") != event["by"]:
        return [SetValue(key_path, [old_value, event])]
    time_key = "date" if "date" in old_value and "at" not in old_value else "at"
    return [SetValue((*key_path, "by"), event["by"]), SetValue((*key_path, time_key), text)]


def _to_actor(reviewer: str) -> str:
    """Return `reviewer` as an OKF actor. `@org/team` is a team, and any other name without a prefix is a person."""
    if reviewer.startswith("@"):
        return f"{'team' if '/' in reviewer else 'human'}:{reviewer[1:]}"
    return reviewer if ACTOR_PATTERN.fullmatch(reviewer) else f"human:{reviewer}"
