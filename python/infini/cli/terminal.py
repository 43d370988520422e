"""Prints text that may hold names from a model or a file, which can be any bytes."""

import re
import sys
import textwrap

# Control characters, separators of lines, what reorders text, and bytes that are not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """Writes whatever a terminal would act on as in a Python string, line breaks included."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def show(line: str) -> None:
    """Prints one line of a report."""
    print(escaped(line))


def complain(message: object) -> None:
    """Prints an error or a warning. It may have several lines, but a quoted name in it may not."""
    text = re.sub(r'"[^"]*"', lambda match: escaped(match[0]), str(message))
    first, *rest = map(escaped, text.strip().split("\n"))
    print(
        f"infini: {first}",
        *(textwrap.indent(line, "  ") for line in rest),
        sep="\n",
        file=sys.stderr,
    )
