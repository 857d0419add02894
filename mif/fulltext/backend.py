"""Check that tantivy, the full-text search library, is installed.

tantivy has no wheel for Windows on ARM, so it is a conditional dependency. This package imports it only with
`lazy import`, and each entry point calls one of these functions before the first use.
"""

from importlib import import_module

from mif.errors import MifError

TANTIVY_REQUIREMENT = "tantivy>=0.27,<0.28"


def require_tantivy() -> None:
    """Raise `MifError` with installation instructions if tantivy cannot be imported."""
    try:
        import_module("tantivy")
    except ImportError as error:
        raise MifError(
            f"search requires the tantivy package, which cannot be imported ({error}); "
            f'install it with `python -m pip install "{TANTIVY_REQUIREMENT}"`. '
            "On a platform without a tantivy wheel, such as Windows on ARM, this requires a Rust toolchain"
        ) from error


def is_tantivy_available() -> bool:
    """Return whether tantivy can be imported."""
    try:
        require_tantivy()
    except MifError:
        return False
    return True
