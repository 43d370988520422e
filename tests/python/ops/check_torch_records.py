"""The operators' records on PyTorch's kernels. It needs --torch."""

from dataclasses import replace

import infini
import pytest
from infini import ops
from memory import LAYOUTS
from record import FLOATS, Random, Tolerance
from test_records import RECORDS, Trial, typed_records

TORCH_INDEX = 8
NOT_IN_ATEN = ("uint16", "uint32", "uint64")
# ATen rounds a half type's product before the rest is added. The number bounds that rest.
ROUNDS_TWICE = {"conv": 4, "gemm": 4, "linear": 2}
LESS_EXACT = {
    "gelu": Tolerance(32, "oneDNN's erf is a shorter polynomial than ours", terms=1),
    "gemm": Tolerance(32, "MKL may sum all 800 terms in one chain", terms=40),
    "sqrt": Tolerance(2, "MKL's may be off by one unit"),
}


def for_aten(record):
    return replace(record, tolerance=LESS_EXACT.get(record.name, record.tolerance))


def is_declined(trial, dtype):
    types = {tensor.dtype.name for tensor in [*trial.inputs, *trial.outputs.values()]}
    if trial.record.name == "cast" and dtype in ("int32", "int64", "float64"):
        return bool(types & {"float16", "bfloat16", *NOT_IN_ATEN})
    needs_floats = trial.record.name in ("gemm", "linear", "matmul", "pow")
    return bool(types & {*NOT_IN_ATEN}) or (needs_floats and dtype not in FLOATS)


@pytest.mark.parametrize(("record", "dtype"), list(typed_records()))
def test_results(record, dtype, device):
    for sample in record.samples(Random(dtype)):
        for layout in LAYOUTS:
            trial = Trial(for_aten(record), sample, dtype, layout, device)
            if is_declined(trial, dtype):
                with pytest.raises(infini.Error, match=r"aten: (does not take|needs|would round)"):
                    trial.run(implementation_index=TORCH_INDEX)
                continue
            trial.run(implementation_index=TORCH_INDEX)
            assert ops.last_kernel() == "aten"
            trial.check(ROUNDS_TWICE.get(record.name))


@pytest.mark.parametrize(
    "record", [r for r in RECORDS.values() if r.in_place], ids=lambda r: r.name
)
def test_results_in_place(record, device):
    dtype = record.dtypes[0]
    for sample in record.samples(Random(dtype)):
        for position in record.in_place:
            for layout in ("dense", "reversed"):
                trial = Trial(for_aten(record), sample, dtype, layout, device)
                if trial.share_output_with(position) and not is_declined(trial, dtype):
                    trial.run(implementation_index=TORCH_INDEX)
                    trial.check()


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_bad_inputs_are_named(record):
    for call, pattern in record.bad(Random(record.dtypes[0])):
        with pytest.raises(infini.Error, match=f"^{record.name}: .*({pattern}|aten: needs)"):
            getattr(ops, record.name)(
                *call.arguments, **call.named, implementation_index=TORCH_INDEX
            )
