"""No Python module imports itself by way of others, not even inside a function or for its types."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "python"


def imported_names(path, package):
    """For `from a import b` it gives "a.b", whether b is a module or a name in one."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def imports_by_module(root):
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        # A stub stands for a compiled module, which imports nothing.
        for path in [*root.rglob("*.pyi"), *root.rglob("*.py")]
    }
    imports = {module: set() for module in paths}
    for module, path in paths.items():
        if path.suffix == ".pyi":
            continue
        for name in imported_names(path, ".".join(path.relative_to(root).parent.parts)):
            target = name if name in paths else name.rpartition(".")[0]
            if target in paths:
                imports[module].add(target)
    return imports


def test_there_is_no_cycle():
    imports = imports_by_module(ROOT)
    assert "infini._model" in imports["infini"]
    assert "infini" in imports["pyinfinitensor._graph"]
    graphlib.TopologicalSorter(imports).prepare()


def test_a_hidden_cycle_would_be_found(tmp_path):
    (tmp_path / "package").mkdir()
    for name, text in {
        "__init__": "from package import first",
        "first": "if TYPE_CHECKING:\n    from .second import Type",
        "second": "def late():\n    from package import name",
    }.items():
        (tmp_path / "package" / f"{name}.py").write_text(text)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_by_module(tmp_path)).prepare()
