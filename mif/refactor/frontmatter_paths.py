"""Update the file paths in frontmatter values that MIF and OKF do not define, such as `cover: img/shed.png`."""

import re
from urllib.parse import unquote

from mif.convert import record
from mif.model.references import Reference
from mif.model.targets import OUTSIDE_ROOT_PREFIX, resolve_target
from mif.refactor.link_targets import compute_new_target
from mif.refactor.relocation import RelocatedBundle
from mif.syntax.data import KeyPath

_RECORD_KEY_PATHS = (("extensions", record.RECORD_KEY), ("extensions", "retention"))
# The value of such a key is a name, a label or a published URL, even if a file has that path.
_NON_PATH_KEYS = frozenset(
    ("id", "@id", "type", "namespace", "title", "name", "label", "summary", "description", "tags", "aliases", "slug",
     "permalink", "redirect_from")
)  # fmt: skip
_FILE_PATH = re.compile(r"[^\n\0#?]{1,1000}\.[a-zA-Z]\w{0,7}(?:[#?]\S*)?")


def is_toolkit_record(key_path: KeyPath) -> bool:
    """Return whether the value at `key_path` belongs to a conversion record or a retention record."""
    return key_path[:2] in _RECORD_KEY_PATHS


def compute_new_path_value(bundle: RelocatedBundle, source_path: str, key_path: KeyPath, text: str) -> str | None:
    """Return the value that replaces `text` if it is the path of a file in the bundle, and otherwise None.

    The path can be relative to the file at `source_path` or to the root, or follow the rules of a vault or site.
    """
    key = next((segment for segment in reversed(key_path) if type(segment) is str), "")
    name = resolve_target(text, source_path) if key not in _NON_PATH_KEYS and _FILE_PATH.fullmatch(text) else None
    if not name or name.startswith(OUTSIDE_ROOT_PREFIX):
        return None
    index = bundle.old_index
    reference = Reference("link", name, text)
    if index.resolve_reference(reference, source_path) is None:
        if index.tree.resolve_path(resolve_target(text, "") or name) is None:
            return None
        reference = Reference("okf", name, text)  # This kind of reference can also be relative to the root.
    new_text = compute_new_target(bundle, reference, source_path, is_bracketed=True)
    return new_text if "%" in text else unquote(new_text)
