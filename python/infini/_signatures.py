"""The operators' docstrings and type stubs, from what the library says of itself.

The build runs this file to write the stubs, so it imports nothing from the package.
"""

import textwrap
from typing import NamedTuple, TypeAlias

# A name, a summary and the forms. A form is its style and its parameters.
Description: TypeAlias = tuple[str, str, list[tuple[str, list[tuple[str, str, str]]]]]

_ANNOTATIONS = {
    "input": "_Tensor",
    "inputs": "Sequence[_Tensor]",
    "output": "_Tensor",
    "updated": "_Tensor",
    "bool": "bool | int",
    "int": "SupportsIndex",
    "float": "SupportsFloat",
    "string": "str",
    "ints": "SupportsIndex | Sequence[SupportsIndex]",
    "floats": "Sequence[SupportsFloat]",
}
_TENSOR_KINDS = ("input", "inputs", "output", "updated")

_STUB_HEADER = """\
# Written by the build.
from collections.abc import Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias, overload

from infini._operators import Operator as Operator
from infini._operators import get_num_threads as get_num_threads
from infini._operators import last_kernel as last_kernel
from infini._operators import set_num_threads as set_num_threads

class _SupportsDlpack(Protocol):
    def __dlpack__(self) -> Any: ...

class _SupportsDataPointer(Protocol):
    def data_ptr(self) -> int: ...

_Tensor: TypeAlias = _SupportsDlpack | _SupportsDataPointer
"""


class Parameter(NamedTuple):
    name: str
    kind: str
    default: str  # Empty if it is required.

    def plain(self) -> str:
        return f"{self.name}={self.default}" if self.default else self.name

    def annotated(self) -> str:
        # `to` is a type, in any library's spelling.
        annotation = "object" if self.name == "to" else _ANNOTATIONS[self.kind]
        if not self.default:
            return f"{self.name}: {annotation}"
        return f"{self.name}: {annotation} | None = {self.default}"


_OPTIONS = [
    Parameter("stream", "int", "None"),
    Parameter("implementation_index", "int", "None"),
    Parameter("fallback", "bool", "None"),
    Parameter("tf32", "bool", "False"),
    Parameter("precision", "string", "'highest'"),
]


class Form(NamedTuple):
    style: str
    parameters: list[Parameter]

    def in_order(self) -> list[Parameter]:
        """Its parameters as Python must declare them: no required one follows a default."""
        parameters = [
            p._replace(default="None") if p.kind == "output" else p for p in self.parameters
        ]
        last_required = max((i for i, p in enumerate(parameters) if not p.default), default=0)
        return [
            p._replace(default="") if i < last_required else p for i, p in enumerate(parameters)
        ]

    def required_count(self) -> int:
        return sum(not parameter.default for parameter in self.in_order())

    def signature(self) -> str:
        return ", ".join(
            [*map(Parameter.plain, self.in_order()), "*", *map(Parameter.plain, _OPTIONS)]
        )

    def annotated_signatures(self) -> list[str]:
        def annotate(parameter: Parameter) -> str:
            lost_default = not parameter.default and parameter.name in optional
            return parameter.annotated() + (" | None" if lost_default else "")

        optional = {p.name for p in self.parameters if p.default}
        options = [p.annotated() for p in _OPTIONS]
        signatures = [[*map(annotate, self.in_order()), "*", *options]]
        # An output may also come straight after the inputs, passing over the settings.
        settings = [p for p in self.parameters if p.kind not in _TENSOR_KINDS and p.default]
        if self.style == "plain" and settings and self.parameters[-1].kind == "output":
            rest = [p._replace(default="") for p in self.parameters if p not in settings]
            signatures.append([*map(annotate, rest), "*", *map(annotate, settings), *options])
        texts = [", ".join(signature) for signature in signatures]
        # The first output also answers to `out`.
        return texts + [text.replace(" y: ", " out: ") for text in texts if " y: " in text]


class Function(NamedTuple):
    name: str
    summary: str
    forms: list[Form]

    @classmethod
    def of(cls, description: Description) -> "Function":
        name, summary, forms = description
        return cls(
            name, summary, [Form(style, [Parameter(*p) for p in rest]) for style, rest in forms]
        )

    @property
    def class_name(self) -> str:
        return "".join(word.capitalize() for word in self.name.split("_"))

    def usages(self) -> list[str]:
        return [
            f"{self.name}({', '.join(map(Parameter.plain, form.in_order()))})"
            for form in self.forms
        ]

    def docstring(self) -> str:
        text = textwrap.fill(self.summary, 88)
        return "\n".join([text, "", *dict.fromkeys(self.usages())]) if len(self.forms) > 1 else text

    def builtin_docstring(self) -> str:
        """With the first line from which `inspect` reads a built-in function's signature."""
        # Of the forms that require the fewest arguments, the one that offers the most.
        main = min(self.forms, key=lambda form: (form.required_count(), -len(form.parameters)))
        return f"{self.name}({main.signature()})\n--\n\n{self.docstring()}"

    def class_docstring(self) -> str:
        return f"The prepared form of `{self.name}`."

    def stub(self) -> str:
        signatures = [text for form in self.forms for text in form.annotated_signatures()]
        decorator = "@overload\n" if len(signatures) > 1 else ""
        returns = any(p.kind == "output" for form in self.forms for p in form.parameters)
        result = "Any" if returns else "None"
        docstring = textwrap.indent(f'"""{self.docstring()}"""', "    ")
        functions = [
            f"{decorator}def {self.name}({text}) -> {result}:\n{docstring}\n" for text in signatures
        ]
        return "".join(
            [
                *functions,
                f'class {self.class_name}(Operator):\n    """{self.class_docstring()}"""\n',
            ]
        )


def stubs(descriptions: list[Description]) -> str:
    """The text of ops.pyi."""
    return "\n".join([_STUB_HEADER, *(Function.of(entry).stub() for entry in descriptions)])
