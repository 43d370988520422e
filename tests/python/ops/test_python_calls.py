"""How `infini.ops` takes its arguments, and other libraries' tensors."""

import inspect
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infini
import ml_dtypes
import numpy as np
import pytest
from infini import ops


class Exported:
    """A tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class ExportedTheOldWay(Exported):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def matrix(rows=3, columns=3):
    return np.random.default_rng(rows).integers(-9, 9, (rows, columns)).astype(np.float32)


def fails(pattern):
    return pytest.raises(infini.Error, match=pattern)


def test_an_output_is_returned_whether_given_or_not():
    x, out = matrix(), np.empty((3, 3), np.float32)
    assert ops.add(x, x, out) is ops.add(x, x, 2, out=out) is out
    for result in (
        ops.add(x, x, 2),
        ops.add(x, x, 2, None),
        ops.add(other=x, input=x, alpha=2, out=None),
    ):
        np.testing.assert_array_equal(result, out, strict=True)
    normed, total = ops.add_rms_norm(x, x, out=out)
    assert normed is out
    assert np.array_equal(total, 2 * x)
    assert ops.fused_add_rms_norm(out, total, None, 1e-6) is None


def test_gemm_accumulates_in_a_last_argument():
    a, b, bias = matrix(2, 3), matrix(3, 4), matrix(1, 4)[0]
    c = np.tile(bias, (2, 1))
    ops.gemm(a, b, 2.0, 1.0, c)
    assert np.array_equal(c, 2 * a @ b + bias)
    ops.gemm(a.T, b.T, -2.0, None, 1, 1, c)
    assert np.array_equal(c, np.tile(bias, (2, 1)))
    ops.gemm(a, b.T, 1.0, 2.0, trans_b=True, c=c)
    assert np.array_equal(c, a @ b + 2 * bias)


def test_gemm_leaves_c_alone_unless_alpha_comes_before_it():
    a, b, c = matrix(2, 3), matrix(3, 4), matrix(2, 4)
    assert np.array_equal(ops.gemm(a, b, alpha=2, beta=1, c=c), 2 * a @ b + matrix(2, 4))
    assert np.array_equal(c, matrix(2, 4))


def test_cat_takes_its_first_tensor_apart():
    x, out = matrix(3, 4), matrix(2, 4)
    assert np.array_equal(ops.cat(x[:1], [x[2:]], 0, out), x[::2])
    assert np.array_equal(ops.cat(x, [-x], dim=1), np.hstack([x, -x]))
    assert str(inspect.signature(ops.cat)).startswith("(tensors, dim=0, out=None, *")


def test_a_call_that_fits_no_form_is_shown_the_forms():
    x = matrix()
    with fails(r"too many arguments; call matmul\(input, other, out\)$"):
        ops.matmul(x, x, x, True, False)
    with fails(r"call gemm\(a, b, y\) or .* or gemm\(a, b, alpha=1, beta=1, c\) or "):
        ops.gemm(x, x, 2.0, x)


def test_numpys_scalars_and_types_are_plain_arguments():
    x = matrix()
    assert np.array_equal(ops.add(x, x, np.float32(2)), 3 * x)
    assert ops.reshape(x, [np.int32(9), 1]).shape == (9, 1)
    assert ops.reduce_sum(x, range(1), np.False_).shape == (3,)
    for to in (ml_dtypes.bfloat16, np.dtype("uint8"), "bool", float):
        assert ops.cast(abs(x), to).dtype == to


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "uint64", "bool"])
def test_numpy_arrays_are_not_copied(dtype):
    x = abs(matrix(4, 6)).astype(dtype)
    expected = x.copy()
    expected[::-1, 1::2] = x[:, ::2]
    ops.copy(x[:, ::2], x[::-1, 1::2])
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("export", [Exported, ExportedTheOldWay])
def test_dlpack_tensors_are_not_copied_and_let_go(export):
    x = matrix(4, 6)
    expected = -x[:, 1::2]
    assert np.array_equal(ops.neg(export(x[:, 1::2])), expected)
    ops.neg(export(x[:, 1::2]), export(x[:, ::2]))
    assert np.array_equal(x[:, ::2], expected)
    alive = weakref.ref(x)
    del x
    assert alive() is None


def test_what_cannot_be_used_in_place_is_named():
    x = matrix()
    frozen = np.broadcast_to(x, x.shape)
    packed = np.zeros(3, [("flag", "u1"), ("value", "f4")])["value"]
    for other, reason in [
        (x.astype(">f4"), "other has swapped bytes"),
        (x.astype(np.complex64), "other has type complex64"),
        (x.astype(object), "other has type object"),
        (Exported(x.astype(np.complex64)), "other has type"),
        (Exported(x.astype(object)), "other cannot be used in place"),
        (packed, "other has a stride of 5 bytes"),
        (np.frombuffer(bytes(13), np.float32, offset=1), "other is not aligned"),
        ({}, "argument 2: a dict is no tensor"),
        ([1.0, 2.0], "other must be a tensor"),
        (2**70, "does not fit an int64"),
    ]:
        with fails(f"^mul: .*{reason}"):
            ops.mul(x, other)
    with fails(r"tensors\[1\] has swapped bytes"):
        ops.cat([x, x.astype(">f4")])
    with fails("item 1 is no tensor"):
        ops.cat([x, 1])
    with fails("residual is read-only"):
        ops.fused_add_rms_norm(x, frozen)
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        with fails("out is read-only"):
            ops.abs(x, Exported(frozen))


def test_unsafe_overlaps_are_refused_even_after_a_cached_call():
    x = matrix(4, 4)
    before = x.copy()
    ops.abs(before[:3], np.empty((3, 4), np.float32))
    for call in (
        lambda: ops.abs(x[:3], x[1:]),
        lambda: ops.add(x, x[0], x),
        lambda: ops.matmul(x, before, x),
        lambda: ops.fused_add_rms_norm(x, x),
        lambda: ops.rotary_embedding(np.arange(4), x, x, before, 4, True),
    ):
        with fails("overlaps"):
            call()
    assert np.array_equal(x, before)


def test_options():
    x = matrix()
    assert ops.Exp.active_implementation_indices("cpu") == [0, 7]
    assert ops.Exp.active_implementation_indices("cuda") == []
    ops.exp(x, stream=0, implementation_index=7)
    assert ops.last_kernel() == "reference"
    with fails(r"index 8; its indices are \[0, 7\]"):
        ops.exp(x, implementation_index=8)
    with fails("stream: it must be an integer"):
        ops.exp(x, stream="default")


def test_a_prepared_operator():
    a, b = matrix(6, 5), matrix(5, 4)
    gemm = ops.Gemm(a, b)
    ops.Gemm.clear_cache()
    assert gemm.workspace_size_in_bytes() > 0
    assert np.array_equal(gemm(a, b), a @ b)
    assert np.array_equal(gemm(-a, b, matrix(6, 4)), -a @ b)
    with fails("a was prepared as"):
        gemm(a[:2], b)


def test_a_prepared_operator_keeps_its_settings_or_gets_them_all_anew():
    a, b = matrix(6, 5), matrix(4, 5)
    gemm = ops.Gemm(a, b, alpha=2, trans_b=True)
    assert np.array_equal(gemm(a, b), 2 * a @ b.T)
    assert np.array_equal(gemm(out=matrix(6, 4), b=-b, a=a), -2 * a @ b.T)
    assert np.array_equal(gemm(a, b, alpha=3, trans_b=True), 3 * a @ b.T)
    with fails("prepared with alpha"):
        gemm(a, b, trans_b=True)
    with fails("give implementation_index, fallback, tf32 and precision when"):
        gemm(a, b, implementation_index=7)
    assert np.array_equal(ops.ReduceSum(a, [0], False)(-a), -a.sum(0))
    assert ops.Cast(a, "int8")(a).dtype == np.int8
    assert ops.Cat([a, a], 1, matrix(6, 10))([a, -a]).shape == (6, 10)


def test_large_integers_round_once_to_bfloat16():
    ties = np.array([2**62 + 2**54, -(2**62) - 2**54])
    assert ops.cast(ties, "bfloat16").tolist() == [2**62, -(2**62)]
    assert ops.cast(ties + np.sign(ties), "bfloat16").tolist() == [2**62 + 2**55, -(2**62) - 2**55]


def test_the_number_of_threads_changes_no_bit():
    a, b = np.random.default_rng(0).normal(size=(2, 300, 300)).astype(np.float32)
    default, results = ops.get_num_threads(), []
    for count in (1, 3, default):
        ops.set_num_threads(count)
        assert ops.get_num_threads() == count
        with ThreadPoolExecutor(3) as pool:
            results += pool.map(lambda _: ops.softmax(ops.matmul(a, b)), range(3))
    assert all(np.array_equal(result, results[0]) for result in results)
    with fails("threads"):
        ops.set_num_threads(0)


def test_large_tensors_take_the_prefetching_loops():
    x = np.random.default_rng(0).normal(size=(2, 700, 1001)).astype(np.float32)
    assert np.array_equal(ops.add(x[0], x[1]), x[0] + x[1])
    assert np.array_equal(ops.abs(x), abs(x))
    assert np.array_equal(ops.cast(x, "float16"), x.astype(np.float16))
    assert np.array_equal(ops.cat([x, x], 2), np.concatenate([x, x], 2))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_gemm_so_wide_that_rows_are_copied(threads):
    a, b, c = matrix(301, 900)[:, :801], matrix(801, 4100), matrix(301, 4100)
    default = ops.get_num_threads()
    ops.set_num_threads(threads)
    result = ops.gemm(a, b, c, 2, -1)
    ops.set_num_threads(default)
    assert np.array_equal(result, 2 * a @ b - c)


def test_functions_describe_themselves():
    assert str(inspect.signature(ops.rms_norm)) == (
        "(input, weight=None, eps=1e-06, out=None, *, stream=None, implementation_index=None, "
        "fallback=None, tf32=False, precision='highest')"
    )
    assert pickle.loads(pickle.dumps(ops.gemm)) is ops.gemm
    stubs = Path(ops.__file__).with_suffix(".pyi").read_text()
    for name in ops.__all__:
        assert inspect.signature(getattr(ops, name)) is not None
        assert getattr(ops, name).__doc__
        assert f" {name}" in stubs


def test_pytorch_tensors():
    """In a process of its own, since PyTorch's threads would disturb the tests that fork."""
    script = Path(__file__).with_name("pytorch_checks.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    if "No module named 'torch'" in result.stderr:
        pytest.skip("PyTorch is not installed")
    assert result.returncode == 0, result.stderr
