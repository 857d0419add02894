"""Convert one plain markdown page to a MIF concept by adding keys to its frontmatter.

A site must build from the same data afterward, and its YAML parser may differ from ours. The existing lines are
therefore not emitted again, and no key is moved. There is no conversion record, because git undoes the conversion.
"""

from collections.abc import Callable
from typing import Any, override

from mif.convert.concept_to_mif import ConceptConversion, ConceptConverter
from mif.convert.mapping import FrontmatterMapper
from mif.edit.engine import apply_edits
from mif.edit.markdown import build_append_edit
from mif.edit.operations import EditError, RemoveKeys, SetValue
from mif.edit.repair import recover_concept
from mif.freshness.declarations import find_reviews
from mif.freshness.estimation import DEFAULT_HALF_LIFE
from mif.messages import format_code
from mif.model.concept import Concept
from mif.model.datetimes import format_duration, format_instant, parse_instant
from mif.model.fingerprint import is_json_equal
from mif.model.okf import is_present
from mif.model.vocabulary import KNOWN_KEYS, sort_frontmatter_keys
from mif.syntax.data import JsonObject
from mif.syntax.yaml_emitter import emit_document

# MIF requires a body. A comment adds nothing to the rendered page.
_EMPTY_BODY_COMMENT = "<!-- This page has no text. -->"


class PageMapper(FrontmatterMapper):
    """Derives only the keys that MIF requires. Keys such as `status` and `sources` do not have OKF's meaning here."""

    def map_page(self) -> None:
        """Map the identity, the timestamps, and the decay and level keys if they are requested."""
        self.map_identity()
        self._map_timestamps()
        self._infer_modified()
        self._map_tags()
        if type(self.okf_data.get("title")) in (int, float):
            self.mif_data["title"] = self.concept.get_source_text(("title",))
        if self.context.options.decay:
            self._add_decay(self._find_last_review())
        if self.concept.outline.sections:
            self._add_body_relationships()
        self._add_level_keys()

    @override
    def _get_fallback_half_life(self, type_default: str) -> str:
        """Return the default of `mif stale`. The defaults by type suit an agent's memory, not documentation."""
        return format_duration(DEFAULT_HALF_LIFE)

    def _find_last_review(self) -> str | None:
        """Return the latest of the page's reviews and its `modified`, or None if it has neither."""
        times = [review.time for review in find_reviews(self.okf_data, problems=[])]
        times.append(parse_instant(self.mif_data.get("modified")) or 0)
        latest_time = max((time for time in times if time <= self.context.now), default=0)
        return format_instant(latest_time) if latest_time else None


class PageConverter(ConceptConverter):
    """Converts the plain markdown pages of one bundle."""

    @override
    def get_stages(self) -> list[Callable[[ConceptConversion], None]]:
        return [self._convert_page]

    def _convert_page(self, conversion: ConceptConversion) -> None:
        result = conversion.result
        parsed = Concept(conversion.path, conversion.raw)
        # Valid YAML is never repaired: the site reads a value up to ` #` too.
        source = recover_concept(parsed, result.note_kinds) if parsed.fault else parsed
        if source is None:
            conversion.reject_conversion(parsed.format_read_error())
            return
        mapper = PageMapper(
            source, self._get_valid_source_data(source), self.context, {}, self._get_history(conversion)
        )
        mapper.map_page()
        try:
            output = _write_keys(source, mapper.mif_data)
        except EditError as error:
            conversion.reject_conversion(str(error))
            return
        result.note_kinds += [kind for kind in mapper.note_kinds if kind != "type-missing"]
        if source.fault:
            result.note_kinds.append("frontmatter-added")
        if output.body != source.body:
            result.note_kinds.append("body-commented")
        result.okf_keys = tuple(source.data.keys() - KNOWN_KEYS)
        conversion.content = output.encode()
        self._parse_output(conversion)
        self._prepare_lint_file(conversion)
        self._lint_output(conversion)


def _write_keys(source: Concept, mif_data: JsonObject) -> Concept:
    """Return `source` with the values of `mif_data`. Raise `EditError` if that changes a value that the site reads."""
    changed_keys = [
        key for key, value in source.data.items() if key in KNOWN_KEYS and not is_json_equal(value, mif_data.get(key))
    ]
    for key in changed_keys:
        if not _is_equivalent(key, source.data[key], mif_data.get(key)):
            raise EditError(
                f"the page uses {format_code(key)}, and MIF needs a different value there; rename the key in the page "
                "and in the site's templates"
            )
    values = {
        key: value
        for key, value in sort_frontmatter_keys(mif_data).items()
        if key in changed_keys or key not in source.data
    }
    if source.fault:
        text = source.bom + emit_document(values, source.body, source.newline)
        output = Concept.from_output(source.path, text.encode())
    else:
        empty_keys = source.data.keys() & KNOWN_KEYS - mif_data.keys()
        output = apply_edits(source, [SetValue((key,), value) for key, value in values.items()])
        if empty_keys:
            output = apply_edits(output, [RemoveKeys((), tuple(sorted(empty_keys)))])
    if not output.body.strip():
        output = apply_edits(
            output, [build_append_edit(output.body, _EMPTY_BODY_COMMENT + output.newline, output.newline)]
        )
    return output


def _is_equivalent(key: str, old_value: Any, new_value: Any) -> bool:
    """Return whether `new_value` is only MIF's notation for the `old_value` of `key`. None means that it is removed."""
    if not is_present(old_value) or old_value == {}:
        return True
    if new_value is None:
        return False
    if key in ("created", "modified"):
        return parse_instant(old_value) == parse_instant(new_value)
    if key == "tags":
        # Generators differ in whether they split a string at spaces or at commas.
        if type(old_value) is list:
            return len(old_value) == len(new_value)
        return len(new_value) == 1 and len(str(old_value).split()) == 1
    if key == "aliases":
        return type(old_value) is str and new_value[:1] == [old_value]
    if key == "temporal":
        return type(old_value) is dict and old_value.items() <= new_value.items()
    return key == "title"
