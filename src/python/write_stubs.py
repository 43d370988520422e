"""Writes the type stubs of `infini.ops`. usage: write_stubs.py EXTENSION SIGNATURES_PY STUBS..."""

import importlib.util
import runpy
import sys
from pathlib import Path


def main(extension: str, signatures: str, *targets: str) -> None:
    spec = importlib.util.spec_from_file_location("_core", extension)
    if spec is None or spec.loader is None:
        raise SystemExit(f"{extension} is no Python module")
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    text = runpy.run_path(signatures)["stubs"](core.describe_functions())
    for target in targets:
        Path(target).write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
