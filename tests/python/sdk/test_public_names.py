"""Programs keep working: what the user docs show stays, and so does the C ABI.

The two lists beside this file hold signatures and numbers. `INFINI_RECORD_NAMES=1 pytest -k
public_names` appends to them. To take a line out, give the upgrade step in CHANGELOG.md.
"""

import inspect
import os
import pkgutil
import re
from pathlib import Path

import infini
import infini.testing
import pyinfinitensor.onnx

ROOT = Path(__file__).parents[3]
USER_DOCS = [
    ROOT / "README.md",
    *sorted({*ROOT.glob("docs/*.md")} - {ROOT / "docs/architecture.md"}),
]
EXPERIMENTAL = {"GraphBuilder", "GraphValue"}


def code_in(*pages):
    """The text of their code blocks and code spans."""
    text = "".join(page.read_text() for page in pages)
    return "\n".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))


def words_of(text):
    return set(re.findall(r"\w+", text))


def listed_in(file_name, to_record):
    path = Path(__file__).with_name(file_name)
    listed = set(path.read_text().splitlines())
    if os.environ.get("INFINI_RECORD_NAMES"):
        listed |= to_record
        path.write_text("".join(f"{line}\n" for line in sorted(listed)))
    return listed


def without_comments(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def c_headers(prefix):
    return [*prefix.glob("include/*.h"), *prefix.glob("include/infiniop/**/*.h")]


def c_functions(prefix, run):
    """Declared functions with their parameters' types. Other exported symbols are placeholders."""
    declared = {}
    for header in c_headers(prefix):
        for result, name, parameters in re.findall(
            r"^INFINI_C_API ([^(]+?)\s+(\w+)\((.*?)\);", without_comments(header), re.S | re.M
        ):
            types = [re.sub(r" \w+$", "", " ".join(part.split())) for part in parameters.split(",")]
            declared[name] = f"({', '.join(types)}) -> {result}"
    for library in ("libinfinirt.so", "libinfiniop.so", "libinfiniccl.so", "libinfinitensor.so"):
        for name in re.findall(
            r" T (infini\w+)", run("nm", "-D", "--defined-only", prefix / "lib" / library)
        ):
            yield f"{library} {name}"
            if name in declared:
                yield f"c {name}{declared.pop(name)}"
    assert not declared, "these are declared, but not exported"


def c_enums(prefix):
    for header in c_headers(prefix):
        text = without_comments(header)
        for name, body in re.findall(r"typedef INFINI_C_ENUM\((\w+)[^{;]*\{(.*?)\}", text, re.S):
            number = -1
            for entry in filter(str.strip, body.split(",")):
                key, _, value = map(str.strip, entry.partition("="))
                number = int(value) if value else number + 1
                yield f"enum {header.stem}.{name}.{key} = {number}"


def runtime_api(prefix):
    """docs/devices.md gives this header as the list of the calls."""
    text = without_comments(prefix / "include/infini/rt/runtime.h")
    for name, number in re.findall(r"inline constexpr \w+ (\w+) = (\d+);", text):
        yield f"runtime {name} = {number}"
    for name in re.findall(r" X\((\w+),", text):
        yield f"runtime {name}"


def parameters_of(name, function):
    """A line each, so that a parameter can be added at the end."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "*" if parameter.kind == parameter.KEYWORD_ONLY else position
        yield f"python {name} {place}: {parameter.replace(annotation=parameter.empty)}"


def names_of(module, names):
    """Yields each line for the list, after the words that a page must have to show it."""
    for name in names:
        value, full_name = getattr(module, name), f"{module.__name__}.{name}"
        yield {name}, f"python {full_name}"
        if inspect.isfunction(value):
            yield from (({name}, line) for line in parameters_of(full_name, value))
        elif inspect.isclass(value):
            members = {*dir(value), *getattr(value, "__dataclass_fields__", ())}
            for member in members - {*dir(Exception)}:
                yield {name, member}, f"python {full_name}.{member}"


def operator_forms():
    """They serve C++ and Python alike."""
    for name, _, forms in infini._core.describe_functions():
        for _, formals in forms:
            parameters = [
                f"{key}: {kind}{default and ' = '}{default}" for key, kind, default in formals
            ]
            yield {name}, f"operator {name}({', '.join(parameters)})"


def names_by_page():
    """The pages that document each part of the API, and what that part has."""
    library, migrating, porting = (
        [ROOT / f"docs/{name}.md"] for name in ("library", "migrating", "porting")
    )
    yield library, operator_forms()
    yield library, names_of(infini.ops, {*infini.ops.__all__} & {*dir(infini._operators)})
    for pages, module in [
        (USER_DOCS, infini),
        (USER_DOCS, infini.onnx_backend),
        (porting, infini.testing),
        (migrating, infini.onnxruntime),
        (migrating, pyinfinitensor.backend),
        (migrating, pyinfinitensor.onnx),
    ]:
        yield pages, names_of(module, {*module.__all__} - EXPERIMENTAL)


def test_the_c_abi_is_as_listed(prefix, run):
    present = {*c_functions(prefix, run), *c_enums(prefix)}
    listed = listed_in("c_abi.txt", present)
    assert sorted(listed - present) == [], "these are gone, or have changed"
    assert sorted(present - listed) == [], "these are new; see the top of this file"


def test_documented_names_and_signatures_stay(prefix):
    present = set(runtime_api(prefix))
    documented = present.copy()
    for pages, names in names_by_page():
        shown = words_of(code_in(*pages))
        for words, line in names:
            present.add(line)
            if words <= shown:
                documented.add(line)
    listed = listed_in("documented_names.txt", documented)
    assert sorted(listed - present) == [], "these are gone, or have changed"


def test_every_python_name_in_the_docs_exists():
    names = set(re.findall(r"(?<![\w/.])(?:infini|pyinfinitensor)(?:\.\w+)+", code_in(*USER_DOCS)))
    assert "infini.load" in names
    for name in names:
        pkgutil.resolve_name(name)


def test_every_cpp_name_in_the_docs_is_in_a_header(prefix):
    declared = words_of("".join(map(without_comments, prefix.glob("include/**/*.h"))))
    names = set(re.findall(r"\w+(?:::\w+)+", code_in(*USER_DOCS)))
    assert "infini::Model" in names
    # The others are the standard library, CMake's targets, and sources for a port to compile.
    ours = [name for name in names if not re.match(r"(std|Infini\w+|cuda)::", name)]
    assert [name for name in ours if not words_of(name) <= declared] == []


def test_every_function_has_a_cpp_class(prefix):
    text = "".join(map(without_comments, prefix.glob("include/infini/ops/*operators.h")))
    classes = re.findall(r'OPERATOR\((\w+), "(\w+)"', text)
    assert sorted(name for pair in classes for name in pair) == sorted(
        name for name in infini.ops.__all__ if name not in dir(infini._operators)
    )
