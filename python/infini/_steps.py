"""What a model reports of its steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """One step of a model; the rows of `Model.explain`."""

    op: str
    #: A kernel's name, or "view", "in place", "transfer", "control" or "shape" if it needs none.
    kernel: str
    device: str
    #: The graph's nodes that the step covers. Empty for a copy that the plan added.
    nodes: tuple[str, ...]
    #: Why it is not on the chosen device, or not on a tuned kernel. Empty if it is.
    fallback: str
    #: The rest are set only by a run.
    result: str
    milliseconds: float
    #: Since the start of the run.
    start_milliseconds: float = 0.0
    #: Multiplications and additions; 0 for a step that mostly moves memory.
    operations: float = 0.0
