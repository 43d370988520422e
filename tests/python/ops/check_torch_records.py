"""The operators' records on PyTorch's kernels. It needs --torch."""

import infini
import pytest
from infini import ops
from infini.testing import LAYOUTS, RECORDS, Random, Tolerance, Trial, in_place_trials
from infini.testing.record import FLOATS
from test_records import typed_records, with_intermediate_rounding

TORCH_INDEX = 8
NOT_IN_ATEN = ("uint16", "uint32", "uint64")
# In float16 and bfloat16, ATen rounds the matmul before it adds the rest, which is at most this.
INTERMEDIATE_EXCESS = {"conv": 4, "gemm": 4, "linear": 2}
LESS_EXACT = {
    "gelu": Tolerance(32, "oneDNN's erf is a shorter polynomial than ours", terms=1),
    "gemm": Tolerance(32, "MKL may sum all 800 terms in one chain", terms=40),
    "sqrt": Tolerance(2, "MKL's may be off by one unit"),
}
# Compositions whose main operator is ATen's, but which read weights in a form that it lacks.
ALWAYS_DECLINED = {
    "cutlass_scaled_mm": "has no matmul kernel for int8 weights of implementation index 8$",
    "dequantize_awq": "aten: does not take uint32",
    "dequantize_gptq": "aten: does not take uint32",
}
ATEN_RECORDS = [
    record
    for record in RECORDS.values()
    if TORCH_INDEX in infini._core.list_implementations(record.name, "cpu")
    and record.name not in ALWAYS_DECLINED
]
assert ATEN_RECORDS, "PyTorch's kernels are not loaded; pass --torch"


def run_and_check(trial):
    name = trial.record.name
    assert trial.run(implementation_index=TORCH_INDEX) == "aten"
    tolerance = LESS_EXACT.get(name, trial.record.tolerance)
    trial.check(with_intermediate_rounding(tolerance, INTERMEDIATE_EXCESS.get(name)))


def is_declined(trial, dtype):
    types = {tensor.dtype.name for tensor in [*trial.inputs, *trial.outputs.values()]}
    if trial.record.name == "cast" and dtype in ("int32", "int64", "float64"):
        return bool(types & {"float16", "bfloat16", *NOT_IN_ATEN})
    needs_floats = trial.record.name in ("gemm", "linear", "matmul", "pow")
    return bool(types & {*NOT_IN_ATEN}) or (needs_floats and dtype not in FLOATS)


@pytest.mark.parametrize(
    ("record", "dtype"), [p for p in typed_records() if p.values[0] in ATEN_RECORDS]
)
def test_results(record, dtype, device):
    for sample in record.samples(Random(dtype)):
        for layout in LAYOUTS:
            trial = Trial(record, sample, dtype, layout, device)
            if is_declined(trial, dtype):
                with pytest.raises(infini.Error, match=r"aten: (does not take|needs|would round)"):
                    trial.run(implementation_index=TORCH_INDEX)
            else:
                run_and_check(trial)


@pytest.mark.parametrize("name", ALWAYS_DECLINED)
def test_packed_weights_are_declined_and_run_on_other_kernels(name):
    record = RECORDS[name]
    for sample in record.samples(Random("float32")):
        trial = Trial(record, sample, "float32", "dense", "cpu")
        with pytest.raises(infini.UnsupportedError, match=ALWAYS_DECLINED[name]):
            trial.run(implementation_index=TORCH_INDEX)
        trial.run()
        trial.check(record.tolerance)


@pytest.mark.parametrize("record", [r for r in ATEN_RECORDS if r.in_place], ids=lambda r: r.name)
def test_results_in_place(record, device):
    for layout in ("dense", "reversed"):
        for trial in in_place_trials(record, record.dtypes[0], layout, device):
            run_and_check(trial)


@pytest.mark.parametrize("record", ATEN_RECORDS, ids=lambda r: r.name)
def test_bad_inputs_are_named(record):
    for call, pattern in record.bad(Random(record.dtypes[0])):
        with pytest.raises(infini.Error, match=f"^{record.name}: .*({pattern}|aten: needs)"):
            getattr(ops, record.name)(
                *call.arguments, **call.named, implementation_index=TORCH_INDEX
            )
