"""Programs keep working: no public name disappears, and no signature or number changes.

After adding a name, list it with `INFINI_RECORD_NAMES=1 pytest -k public_names`. That only appends.
"""

import inspect
import os
import re
from pathlib import Path

import infini
import pyinfinitensor.onnx

LIST = Path(__file__).with_name("public_names.txt")


def without_comments(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def c_names(prefix, run):
    """Declared functions with their parameters' types. Other exported symbols are placeholders."""
    declared = {}
    for header in [*prefix.glob("include/*.h"), *prefix.glob("include/infiniop/**/*.h")]:
        for result, name, parameters in re.findall(
            r"^INFINI_C_API ([^(]+?)\s+(\w+)\((.*?)\);", without_comments(header), re.S | re.M
        ):
            types = [re.sub(r" \w+$", "", " ".join(part.split())) for part in parameters.split(",")]
            declared[name] = f"({', '.join(types)}) -> {result}"
    for library in ("libinfinirt.so", "libinfiniop.so"):
        for name in re.findall(
            r" T (infini\w+)", run("nm", "-D", "--defined-only", prefix / "lib" / library)
        ):
            yield f"{library} {name}"
            if name in declared:
                yield f"c {name}{declared.pop(name)}"
    assert not declared, "these are declared, but not exported"


def enum_numbers(prefix):
    for header in prefix.glob("include/**/*.h"):
        for name, body in re.findall(
            r"(?:enum class |typedef INFINI_C_ENUM\()(\w+)[^{;]*\{(.*?)\}",
            without_comments(header),
            re.S,
        ):
            number = -1
            for entry in filter(str.strip, body.split(",")):
                key, _, value = map(str.strip, entry.partition("="))
                number = int(value) if value else number + 1
                if key != "kCount":  # It grows with its enum.
                    yield f"enum {header.stem}.{name}.{key} = {number}"


def runtime_names(prefix):
    text = without_comments(prefix / "include/infini/rt/runtime.h")
    for name, number in re.findall(r"inline constexpr \w+ (\w+) = (\d+);", text):
        yield f"enum runtime.{name} = {number}"
    for name in re.findall(r" X\((\w+),", text):
        yield f"runtime {name}"


def parameters_of(name, function):
    """A line each, so that a parameter can be added at the end."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "*" if parameter.kind == parameter.KEYWORD_ONLY else position
        yield f"python {name} {place}: {parameter.replace(annotation=parameter.empty)}"


def python_names():
    for module in (
        infini,
        infini.ops,
        infini.onnx_backend,
        infini.onnxruntime,
        pyinfinitensor.backend,
        pyinfinitensor.onnx,
    ):
        for name in module.__all__:
            value, full_name = getattr(module, name), f"{module.__name__}.{name}"
            yield f"python {full_name}"
            if inspect.isfunction(value):
                yield from parameters_of(full_name, value)
            elif inspect.isclass(value) and name != "OpTypeId":  # That follows onnx's release.
                inherited = vars(value.__base__) if name == "GraphHandler" else ()
                for member in {
                    *vars(value),
                    *inherited,
                    *getattr(value, "__dataclass_fields__", ()),
                }:
                    if not member.startswith("_"):
                        yield f"python {full_name}.{member}"


def operator_forms(prefix):
    """They serve C++ and Python alike."""
    for name, _, forms in infini._core.describe_functions():
        for _, formals in forms:
            parameters = [
                f"{key}: {kind}{default and ' = '}{default}" for key, kind, default in formals
            ]
            yield f"operator {name}({', '.join(parameters)})"
    text = without_comments(prefix / "include/infini/ops/operators.h")
    classes = re.findall(r'OPERATOR\((\w+), "(\w+)"', text)
    assert sorted(name for pair in classes for name in pair) == sorted(
        name for name in infini.ops.__all__ if name not in dir(infini._operators)
    ), "operators.h and the library list other operators"


def test_public_names(prefix, run):
    present = {
        *c_names(prefix, run),
        *enum_numbers(prefix),
        *runtime_names(prefix),
        *python_names(),
        *operator_forms(prefix),
    }
    listed = set(LIST.read_text().splitlines())
    if os.environ.get("INFINI_RECORD_NAMES"):
        listed |= present
        LIST.write_text("".join(f"{line}\n" for line in sorted(listed)))
    assert sorted(listed - present) == [], "these are gone, or have changed"
    assert sorted(present - listed) == [], "these are new; see the top of this file"
