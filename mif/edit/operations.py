"""The edit operations, and their effect on parsed data. `mif.edit.frontmatter` implements their effect on text."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from mif.errors import MifError
from mif.messages import describe_type, quote_key_path
from mif.syntax.data import JsonObject, KeyPath, get_nested
lazy from mif.syntax.yaml_emitter import unwrap_verbatim

# A start offset, an end offset, and the text that replaces that range.
type Splice = tuple[int, int, str]


class EditError(MifError):
    """The file cannot be edited safely, and was left unchanged."""


class SetValue(Struct):
    """Sets the value at `key_path`, creating any missing parent mappings."""

    key_path: KeyPath
    value: Any


class AddKeys(Struct):
    """Adds `entries` to the mapping at `key_path`, creating it if necessary. The keys must be new."""

    key_path: KeyPath
    entries: JsonObject


class AppendItems(Struct):
    """Appends `items` to the list at `key_path`, creating it if necessary."""

    key_path: KeyPath
    items: list[Any]


class RemoveKeys(Struct):
    """Removes keys or indexes from the collection at `key_path`. Their comments are kept unless `is_move` is set."""

    key_path: KeyPath
    keys: tuple[str | int, ...]
    is_move: bool = False


class RenameKey(Struct):
    """Renames `old_key` to `new_key` in the mapping at `key_path`."""

    key_path: KeyPath
    old_key: str
    new_key: str


class ReplaceBodySpan(Struct):
    """Replaces `body[start:end]` with `text`."""

    start: int
    end: int
    text: str


FrontmatterEdit = SetValue | AddKeys | AppendItems | RemoveKeys | RenameKey
Edit = FrontmatterEdit | ReplaceBodySpan


class ClaimedKeyPaths:
    """The key paths that are being edited. Two key paths conflict if one is a prefix of the other."""

    def __init__(self) -> None:
        self._key_paths: set[KeyPath] = set()
        self._ancestors: set[KeyPath] = set()

    def has_conflict(self, key_path: KeyPath) -> bool:
        """Return whether `key_path` conflicts with one that was added."""
        if key_path in self._ancestors:
            return True
        return any(key_path[:depth] in self._key_paths for depth in range(len(key_path) + 1))

    def add(self, key_path: KeyPath) -> None:
        """Claim `key_path`."""
        self._key_paths.add(key_path)
        self._ancestors.update(key_path[:depth] for depth in range(len(key_path)))


def apply_edit_to_data(edit: FrontmatterEdit, data: JsonObject) -> None:
    """Apply `edit` to `data` in place. Raise `EditError` if a value has the wrong type or an added key exists."""
    match edit:
        case SetValue(key_path, value):
            key = key_path[-1]
            _ensure_collection(data, key_path[:-1], _get_collection_type(key))[key] = unwrap_verbatim(value)
        case AddKeys(key_path, entries):
            mapping = _ensure_collection(data, key_path, dict)
            existing_keys = [name for name in entries if name in mapping]
            if existing_keys:
                raise EditError(f"{quote_key_path((*key_path, existing_keys[0]))} is already set")
            mapping.update(unwrap_verbatim(entries))
        case AppendItems(key_path, items):
            _ensure_collection(data, key_path, list).extend(unwrap_verbatim(items))
        case RemoveKeys(key_path, keys):
            collection = _ensure_collection(data, key_path, _get_collection_type(keys[0]))
            for key in sorted(keys, reverse=True):  # Deleting the highest index first keeps the others valid.
                del collection[key]
        case RenameKey(key_path, old_key, new_key):
            value = _ensure_collection(data, key_path, dict).pop(old_key)
            apply_edit_to_data(AddKeys(key_path, {new_key: value}), data)


def build_key_removal(data: JsonObject, key_path: KeyPath) -> RemoveKeys:
    """Return an edit that removes the key at `key_path`, and any parent mappings that would become empty."""
    while len(key_path) > 1 and len(get_nested(data, *key_path[:-1])) == 1:
        key_path = key_path[:-1]
    return RemoveKeys(key_path[:-1], key_path[-1:])


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    """Return `text` with `splices` applied. Insertions at one offset keep their order. Raise `EditError` on overlap."""
    parts = []
    offset = 0
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        if start < offset:
            raise EditError("two edits overlap")
        parts += [text[offset:start], replacement]
        offset = end
    parts.append(text[offset:])
    return "".join(parts)


def _get_collection_type(key: str | int) -> type:
    return list if isinstance(key, int) else dict


def _ensure_collection(data: Any, key_path: KeyPath, collection_type: type) -> Any:
    """Return the collection at `key_path`, creating missing or null ones. Raise `EditError` on a type mismatch."""
    for depth, key in enumerate(key_path, 1):
        expected_type = collection_type if depth == len(key_path) else _get_collection_type(key_path[depth])
        if type(data) is dict and data.get(key) is None:
            data[key] = expected_type()
        data = data[key]
        if type(data) is not expected_type:
            location = quote_key_path(key_path[:depth])
            raise EditError(f"{location} is {describe_type(data)}, not {describe_type(expected_type())}")
    return data
