"""The package structure: which package may import which, and which packages have no side effects."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import mif
from tests.support import REPOSITORY_ROOT

SOURCE_DIRECTORY = REPOSITORY_ROOT / "mif"
BASE = {"version", "errors", "messages", "results", "syntax", "model", "config", "system"}
CORE = BASE | {"spec", "decay", "edit", "workspace", "storage", "freshness"}
FEATURES = {
    "lint",
    "lifecycle",
    "authoring",
    "convert",
    "query",
    "refactor",
    "fulltext",
    "audit",
    "schema_tools",
    "sharing",
}
ALLOWED_IMPORTS = {
    "version": set(),
    "errors": set(),
    "messages": set(),
    "results": set(),
    "syntax": {"errors", "messages"},
    "model": {"errors", "messages", "syntax"},
    "config": {"errors", "messages", "syntax", "model"},
    "system": {"version", "errors", "messages", "syntax", "model"},
    "spec": BASE,
    "decay": BASE - {"system"},
    "edit": BASE - {"system"},
    "workspace": BASE | {"decay", "edit"},
    "storage": BASE | {"decay", "edit", "workspace"},
    "freshness": CORE - {"freshness"},
    "lint": CORE,
    "lifecycle": CORE,
    "authoring": CORE | {"lint", "lifecycle"},
    "convert": CORE | {"lint"},
    "query": CORE | {"lifecycle"},
    "refactor": CORE | {"convert"},
    "fulltext": CORE | {"lifecycle", "query"},
    "audit": CORE | {"lint", "lifecycle"},
    "schema_tools": CORE | {"lint"},
    "sharing": CORE,
    "api": CORE | FEATURES,
    "report": BASE | FEATURES | {"freshness", "spec"},
    "lsp": CORE | FEATURES,
    "mcp": CORE | FEATURES,
    "cli": CORE | FEATURES | {"__init__", "report", "lsp", "mcp"},
    "__init__": CORE | FEATURES | {"api", "report"},
    "__main__": {"cli"},
}


def get_module_name(path):
    return ".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULE_PATHS = {get_module_name(path): path for path in SOURCE_DIRECTORY.rglob("*.py")}


def get_package_name(module_name):
    return "__init__" if module_name == "mif" else module_name.split(".")[1]


def iter_imports(module_name):
    """Yield the modules that `module_name` imports, lazily or not."""
    for node in ast.walk(ast.parse(MODULE_PATHS[module_name].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module_name} has a relative import"
            for alias in node.names:
                submodule_name = f"{node.module}.{alias.name}"
                yield submodule_name if submodule_name in MODULE_PATHS else node.module


def find_imports_below(prefix):
    """Return the modules that the package or module `prefix` imports."""
    module_names = [name for name in MODULE_PATHS if name == prefix or name.startswith(prefix + ".")]
    assert module_names, f"{prefix} does not exist"
    return {imported for name in module_names for imported in iter_imports(name)}


def test_allow_list_covers_every_package():
    assert {get_package_name(name) for name in MODULE_PATHS} == set(ALLOWED_IMPORTS)


def test_modules_import_only_allowed_packages():
    violations = []
    for module_name in MODULE_PATHS:
        package_name = get_package_name(module_name)
        allowed = ALLOWED_IMPORTS[package_name] | {package_name}
        for imported in iter_imports(module_name):
            if imported in MODULE_PATHS and get_package_name(imported) not in allowed:
                violations.append(f"{module_name} imports {imported}")
    assert violations == []


@pytest.mark.parametrize("level", ["package", "module"])
def test_imports_have_no_cycle(level):
    if level == "package":
        graph = ALLOWED_IMPORTS
    else:
        graph = {name: set(iter_imports(name)) & MODULE_PATHS.keys() for name in MODULE_PATHS}
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_decay_imports_no_clock_or_file_system():
    assert find_imports_below("mif.decay").isdisjoint({"os", "time", "datetime", "pathlib"})


@pytest.mark.parametrize("package", ["mif.syntax", "mif.model", "mif.edit", "mif.lint.rules"])
def test_pure_package_imports_no_file_system(package):
    file_system_modules = {"os", "os.path", "pathlib", "shutil", "mif.system.files", "mif.storage.atomic"}
    assert file_system_modules - MODULE_PATHS.keys() == {"os", "os.path", "pathlib", "shutil"}
    assert find_imports_below(package).isdisjoint(file_system_modules)


def test_public_names_resolve_and_differ_from_subpackages():
    """Importing a subpackage would replace a public function of the same name."""
    public_names = {*mif.__all__, "set"}
    assert all(getattr(mif, name) for name in public_names)
    assert public_names.isdisjoint(ALLOWED_IMPORTS)


def test_importing_mif_loads_no_feature():
    script = "import mif, sys; print(*sorted(name for name in sys.modules if name.startswith('mif')))"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["mif", "mif.version"]
