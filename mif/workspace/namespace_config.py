"""Reads the namespace settings under `.mif/`: reserved prefixes, namespace definitions and shared agreements."""

import os
from typing import Any, Protocol

from mif.messages import find_closest_match, format_code, normalize_key, sanitize_file_name
from mif.model.datetimes import parse_duration
from mif.model.namespaces import InvalidSetting, NamespaceSettings, normalize_namespace
from mif.syntax.data import KeyPath, get_nested
from mif.syntax.errors import ReadFault
from mif.syntax.source import SourceFile
from mif.system.paths import get_relative_path
from mif.system.roots import BUNDLE_CONFIG_PATH

NAMESPACE_DEFINITIONS_DIRECTORY = ".mif/namespaces"
SHARED_AGREEMENTS_DIRECTORY = ".mif/shared-agreements"

_SETTING_NAMES = ("ttl", "default_ttl", "access", "provenance_required")
# An unknown key at least this similar to a setting name is reported as a typo. Other unknown keys are ignored.
_MIN_TYPO_SIMILARITY = 0.85
_IS_READ_ONLY_BY_ACCESS = {"readonly": True, "readwrite": False}


class _Files(Protocol):
    """The part of `FileTree` that the settings are read through."""

    root: str

    def has_path(self, path: str) -> bool: ...

    def read_raw(self, path: str) -> bytes | ReadFault: ...

    def find_yaml_files(self, directory: str) -> list[str]: ...


class _InvalidSettingError(ValueError):
    """A setting has an invalid value. `expected` describes the valid values."""

    def __init__(self, expected: str) -> None:
        super().__init__(expected)
        self.expected = expected


def read_namespaces(files: _Files) -> NamespaceSettings:
    """Return the namespace settings of the bundle that has `files`.

    Invalid settings are skipped, and listed in the result's `invalid_settings`.
    """
    settings = NamespaceSettings()
    if not files.has_path(".mif"):
        return settings
    if files.has_path(BUNDLE_CONFIG_PATH):
        _read_reserved_prefixes(settings, SourceFile(BUNDLE_CONFIG_PATH, files.read_raw(BUNDLE_CONFIG_PATH)))
    definitions = {
        source.path.removeprefix(NAMESPACE_DEFINITIONS_DIRECTORY + "/").rpartition(".")[0]: source
        for source in _read_yaml_files(files, NAMESPACE_DEFINITIONS_DIRECTORY)
    }
    for name, source in definitions.items():
        _record_if_access_unknown(settings, source)
        if _check_syntax(settings, source):
            _read_namespace_block(settings, source, (), _get_qualified_name(name, definitions))
    for source in _read_yaml_files(files, SHARED_AGREEMENTS_DIRECTORY):
        if _check_syntax(settings, source):
            _read_agreement(settings, source)
    return settings


def _read_yaml_files(files: _Files, directory: str) -> list[SourceFile]:
    """Return the YAML files under `directory` that are not hidden, sorted by path."""
    yaml_files = files.find_yaml_files(os.path.join(files.root, directory))
    paths = [get_relative_path(file, files.root) for file in yaml_files]
    return [SourceFile(sanitize_file_name(path), files.read_raw(path)) for path in sorted(paths)]


def _report_invalid(
    settings: NamespaceSettings, source: SourceFile, key_path: KeyPath, message: str, *, on_key: bool = False
) -> None:
    span = source.get_span(key_path, key=on_key)
    settings.invalid_settings.append(InvalidSetting(source.path, source.text, span, message))


def _check_syntax(settings: NamespaceSettings, source: SourceFile) -> bool:
    """Return whether `source` was parsed, and record the error if it was not."""
    error = source.fault
    if error:
        settings.invalid_settings.append(
            InvalidSetting(source.path, source.text, (error.start, error.end), error.message)
        )
    return not error


def _record_if_access_unknown(settings: NamespaceSettings, source: SourceFile) -> None:
    """Add `source` to `unreadable_files` if it cannot be parsed and may declare a read-only namespace."""
    if source.fault and (not source.text or "readonly" in normalize_key(source.text.replace("\0", ""))):
        settings.unreadable_files.append(source.path)


def _read_reserved_prefixes(settings: NamespaceSettings, config: SourceFile) -> None:
    _record_if_access_unknown(settings, config)
    prefixes = config.data.get("reserved_prefixes")
    if type(prefixes) is dict:
        for prefix in prefixes:
            _read_namespace_block(settings, config, ("reserved_prefixes", prefix), prefix)
    elif prefixes is not None:
        message = "`reserved_prefixes` must map each prefix to its settings"
        _report_invalid(settings, config, ("reserved_prefixes",), message)


def _get_qualified_name(name: str, definitions: dict[str, SourceFile]) -> str:
    """Return the namespace of the definition `name`: its path, or for a top-level file its `parent` chain."""
    names = [name]
    while "/" not in names[0] and names[0] in definitions:
        parent = definitions[names[0]].data.get("parent")
        if type(parent) is not str or parent in names:
            break
        names.insert(0, parent)
    return "/".join(names)


def _read_namespace_block(settings: NamespaceSettings, source: SourceFile, key_path: KeyPath, namespace: str) -> None:
    """Record the settings of `namespace` from the mapping at `key_path` in `source`."""
    block = get_nested(source.data, *key_path)
    if block is None:
        return
    if type(block) is not dict:
        _report_invalid(settings, source, key_path, f"the settings of {format_code(namespace)} must be a mapping")
        return
    for key, value in block.items():
        setting_name = find_closest_match(key, _SETTING_NAMES, _MIN_TYPO_SIMILARITY)
        if setting_name is None or value is None:
            continue
        if key != setting_name:
            message = f"{format_code(key)} is not a setting; write `{setting_name}`"
            _report_invalid(settings, source, (*key_path, key), message, on_key=True)
            continue
        try:
            _store_setting(settings, normalize_namespace(namespace), setting_name, value)
        except _InvalidSettingError as error:
            message = f"`{key}` must be {error.expected}, not {format_code(value)}"
            _report_invalid(settings, source, (*key_path, key), message)


def _store_setting(settings: NamespaceSettings, namespace: str, name: str, value: Any) -> None:
    """Record one setting. Raise `_InvalidSettingError` if `value` is invalid."""
    if name == "access":
        is_read_only = _IS_READ_ONLY_BY_ACCESS.get(normalize_key(str(value)))
        if is_read_only is None:
            raise _InvalidSettingError("`read-only` or `read-write`")
        settings.read_only[namespace] = is_read_only
    elif name == "provenance_required":
        if type(value) is not bool:
            raise _InvalidSettingError("`true` or `false`")
        settings.provenance_required[namespace] = value
    else:
        seconds = parse_duration(value)
        if seconds is None:
            raise _InvalidSettingError("a positive ISO 8601 duration such as `P30D`")
        settings.ttls[namespace] = seconds


def _read_agreement(settings: NamespaceSettings, source: SourceFile) -> None:
    patterns = source.data.get("namespaces")
    if type(patterns) is list and all(type(pattern) is str for pattern in patterns):
        settings.agreement_patterns.extend(map(normalize_namespace, patterns))
    else:
        message = "`namespaces` must be a list of the namespaces that the agreement covers"
        _report_invalid(settings, source, ("namespaces",), message)
