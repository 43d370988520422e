"""Mistakes in the microkernels that x86 forgives, and that only `make neon` would show."""

import re
from pathlib import Path

SOURCES = Path(__file__).parents[3] / "src/kernels/cpu/simd"
EMPTY_BRACES = re.compile(r"\b(Int)?Vector( +\w+(\[[^]]*\])*( =)?)? *\{\}")


def test_no_vector_is_zeroed_by_empty_braces():
    """Highway leaves such a vector unset on Arm. Use Zeros or SetToZero."""
    assert EMPTY_BRACES.search("IntVector sums[2][kRows] = {};")
    paths = [*SOURCES.glob("*.cc"), *SOURCES.glob("*.h")]
    assert paths
    assert [path.name for path in paths if EMPTY_BRACES.search(path.read_text())] == []
