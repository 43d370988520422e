"""Fails if the inner loop of a built GEMM tile keeps a sum in memory: spills.py OBJDUMP OBJECT...

Such a loop only reads, so any vector that it stores is a spill.
"""

import re
import subprocess
import sys

TILE = re.compile(r"::(ComputeTiles<|SumTile<|I8mmTile<.*>::Sum\()")
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
BRANCH = re.compile(r"(?:j\w+|b\.\w+|cbn?z\s+\w+,)\s+([0-9a-f]+) <")
PRODUCT = re.compile(r"vfmadd|mulps|v?pmadd|(\{vex\} )?vpdp|vdpbf16|fmla|[sb]f?dot|smmla|smull")
READS_A = re.compile(r"broadcast|1to16|movss|movd|ld1r|ldr\s+[sd]")
VECTOR_STORE = re.compile(r"v?mov\w+\s+%[xyz]mm\d+,.*\(|st[urp]+\s+q\d|st1\s")


def inner_loops(body):
    """The runs of instructions that end in a branch to their start, and hold no other branch."""
    lines = [(int(address, 16), text) for address, text in INSTRUCTION.findall(body)]
    for end, text in lines:
        if (branch := BRANCH.match(text)) and (start := int(branch[1], 16)) <= end:
            loop = [text for address, text in lines if start <= address < end]
            if not any(map(BRANCH.match, loop)):
                yield loop


def main(objdump, *objects):
    command = [objdump, "--disassemble", "--demangle", "--no-show-raw-insn", *objects]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    functions = re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    tiles = {name: body for name, body in functions if TILE.search(name) and ".cold" not in name}
    faults = [] if tiles else ["no tile was found"]
    for name, body in tiles.items():
        loops = [
            loop
            for loop in inner_loops(body)
            if any(map(PRODUCT.match, loop)) and any(map(READS_A.search, loop))
        ]
        if not loops:
            faults.append(f"no inner loop was found in {name}")
        spills = [text for loop in loops for text in loop if VECTOR_STORE.match(text)]
        if spills:
            faults.append(f"{len(spills)} spill(s), such as `{spills[0]}`, in {name}")
    print(f"{len(tiles)} tiles")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
