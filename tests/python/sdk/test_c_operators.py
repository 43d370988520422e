"""Every C operator against NumPy, on dense and strided tensors, with a guarded workspace."""

import re
from ctypes import CDLL, byref, c_size_t, c_void_p, string_at
from pathlib import Path

import numpy as np
import pytest
from c_cases import CASES, NULL_LIST, Exact, Out
from c_library import BAD_PARAM, Library, RefusalError

TABLE = Path(__file__).parents[3] / "src/capi/ops/operators.cmake"
IN_TEST_C_API = {"Add", "CausalSoftmax", "Gemm", "Mul", "RMSNorm", "Rearrange", "RoPE", "SwiGLU"}
# Digamma's reference is a difference quotient.
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-5, "float64": 1e-8}
# Their outputs are float32 by definition, or they compute in that type.
WITHOUT_FLOAT64 = {"FusedGatedDeltaNetGating", "I8Gemm", "LinearMxfp4", "FusedMoeMxfp4"}
GUARD = 64


@pytest.fixture(scope="module")
def library(prefix):
    return Library(prefix)


def placed(values, dtype, is_strided):
    values = np.asarray(values)
    dtype = dtype if values.dtype.kind == "f" else values.dtype
    if not is_strided or values.ndim == 0:
        return np.array(values, dtype, order="C")
    view = np.zeros([2 * size for size in values.shape], dtype, order="F")
    view = view[(slice(None, None, 2),) * values.ndim]
    view[...] = values
    return view


def tensor_for(parameter, dtype, is_strided):
    if isinstance(parameter, Exact):
        return placed(parameter.array, parameter.array.dtype, is_strided and parameter.is_described)
    if not isinstance(parameter, Out):
        return placed(parameter, dtype, is_strided)
    expected = np.asarray(parameter.expected)
    own_type = parameter.dtype or (dtype if expected.dtype.kind == "f" else expected.dtype)
    start = np.ones_like(expected) if parameter.start is None else parameter.start
    return placed(
        np.asarray(start).astype(own_type), own_type, is_strided and parameter.is_described
    )


def pointer_count(library, op):
    """How many tensors the run takes, by its header."""
    declaration = re.search(rf"infiniop{op}\((.*?)\);", library.headers, re.S)[1]
    return len(re.findall(r"void\* (?!workspace|stream)", declaration))


def call(library, op, parameters, tensors, scalars):
    """`tensors` has the array for each parameter that is one."""
    described = [
        library.describe(tensors[index]) if index in tensors else parameter
        for index, parameter in enumerate(parameters)
        if getattr(parameter, "is_described", True)
    ]
    descriptor, size = c_void_p(), c_size_t()
    library.call(f"Create{op}Descriptor", library.handle, byref(descriptor), *described)
    # A None may stand for a tensor, or for a list after the tensors.
    tensor_count = pointer_count(library, op)
    candidates = [
        index
        for index, each in enumerate(parameters)
        if index in tensors or each is None or each is NULL_LIST
    ]
    pointers = [
        c_void_p(tensors[i].ctypes.data) if i in tensors else None
        for i in candidates[:tensor_count]
    ]
    takes_workspace = hasattr(library.op, f"infiniopGet{op}WorkspaceSize")
    if takes_workspace:
        library.call(f"Get{op}WorkspaceSize", descriptor, byref(size))
    memory = np.full(size.value + 2 * GUARD + 1, 0xFF, np.uint8)
    workspace = [c_void_p(memory.ctypes.data + GUARD + 1), size] if takes_workspace else []
    try:
        library.call(op, descriptor, *workspace, *pointers, *scalars, None)
    finally:
        library.call(f"Destroy{op}Descriptor", descriptor)
    assert (np.r_[memory[:GUARD], memory[-GUARD:]] == 0xFF).all()


def tensors_of(parameters, dtype, is_strided):
    return {
        index: tensor_for(parameter, dtype, is_strided)
        for index, parameter in enumerate(parameters)
        if isinstance(parameter, np.ndarray | Out | Exact) and parameter is not NULL_LIST
    }


@pytest.mark.parametrize(("op", "parameters", "scalars"), CASES, ids=[case[0] for case in CASES])
def test_results(library, op, parameters, scalars):
    for dtype in TOLERANCES.keys() - ({"float64"} if op in WITHOUT_FLOAT64 else set()):
        for is_strided in (False, True):
            tensors = tensors_of(parameters, dtype, is_strided)
            before = {index: tensor.astype(np.float64) for index, tensor in tensors.items()}
            call(library, op, parameters, tensors, scalars)
            for index, tensor in tensors.items():
                actual = tensor.astype(np.float64)
                if not isinstance(parameters[index], Out):
                    np.testing.assert_array_equal(actual, before[index])
                    continue
                tolerance = TOLERANCES.get(tensor.dtype.name, 0)
                expected = np.asarray(parameters[index].expected, np.float64)
                np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=dtype)


INDICES = {
    "CrossEntropy": (2, "target"),
    "Embedding": (1, "input"),
    "FusedMoe": (2, "experts"),
    "IndexAdd": (3, "index"),
    "IndexCopy": (3, "index"),
    "KVCaching": (4, "past_kv_lengths"),
    "MRoPE": (6, "positions"),
    "MultiMarginLoss": (2, "target"),
    "PagedAttention": (4, "block_tables"),
    "PagedAttentionPrefill": (5, "seq_lens"),
    "Scatter": (2, "indices"),
    "SelectLastTokenHidden": (2, "offsets"),
}


@pytest.mark.parametrize("op", INDICES)
@pytest.mark.parametrize("wrong", [-1, 1000])
def test_an_index_out_of_range_is_named_and_nothing_is_written(library, op, wrong):
    _, parameters, scalars = next(case for case in CASES if case[0] == op)
    position, name = INDICES[op]
    tensors = tensors_of(parameters, "float32", False)
    tensors[position][-1] = wrong
    before = {index: tensor.copy() for index, tensor in tensors.items()}
    with pytest.raises(RefusalError, match=f"{name}.* holds") as refusal:
        call(library, op, parameters, tensors, scalars)
    assert refusal.value.args[0] == BAD_PARAM
    np.testing.assert_equal(tensors, before)


def test_every_operator_has_a_case():
    in_table = set(re.findall(r"^c_operator\((\w+)", TABLE.read_text(), re.M))
    assert in_table == {case[0] for case in CASES} | IN_TEST_C_API


def run_by_hand(library, op, described, *pointers):
    descriptor = c_void_p()
    library.call(f"Create{op}Descriptor", library.handle, byref(descriptor), *described)
    try:
        library.call(op, descriptor, None, c_size_t(0), *pointers, None)
    finally:
        library.call(f"Destroy{op}Descriptor", descriptor)


def address(array):
    return c_void_p(array.ctypes.data)


@pytest.mark.parametrize("share", [0, 0.5])
def test_results_that_the_operator_allocates(library, share):
    rng = np.random.default_rng(0)
    values, mask = rng.standard_normal((5, 3), np.float32).T, rng.random((3, 5)) < share
    result, count = c_void_p(), c_size_t()
    run_by_hand(
        library, "Argwhere", [library.describe(mask)], byref(result), byref(count), address(mask)
    )
    assert string_at(result, 16 * count.value) == np.argwhere(mask).tobytes()
    assert count.value == mask.sum()
    CDLL(None).free(result)
    described = map(library.describe, (values, mask))
    run_by_hand(
        library,
        "MaskedSelect",
        described,
        address(values),
        address(mask),
        byref(result),
        byref(count),
    )
    assert string_at(result, 4 * count.value) == values[mask].tobytes()
    assert library.rt.infinirtFree(result) == 0


def test_block_diag(library):
    blocks, out = [np.float32([[1], [2]]), np.float32([3, 4])], np.ones((3, 3), np.float32)
    described = library.describe(out), (c_void_p * 2)(*map(library.describe, blocks)), c_size_t(2)
    run_by_hand(
        library, "BlockDiag", described, address(out), (c_void_p * 2)(*map(address, blocks))
    )
    np.testing.assert_array_equal(out, [[1, 0, 0], [2, 0, 0], [0, 3, 4]])


def test_the_resource_snapshot_has_the_memory(library):
    words = (c_size_t * 10)(*[7] * 10)
    assert library.rt.infinirtGetDeviceResourceSnapshot(0, 0, words) == 0
    device, valid, estimated, free, total, used, *rest = words
    assert (device, valid, estimated, used, rest) == (0, 1, 0, total - free, [0] * 4)
    assert library.rt.infinirtGetDeviceResourceSnapshot(0, 0, None) != 0
