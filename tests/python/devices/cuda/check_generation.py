"""Encoded weights and checkpoints on "cuda"."""

import gguf
import infini
import ml_dtypes
import numpy as np
import pytest
import tiny_llama
from infini.cli.text_models import import_transformers
from on_cuda import kernels
from safetensors.numpy import save_file

QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
HALVES = {"F16": np.float16, "BF16": ml_dtypes.bfloat16}
generator = np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="module")
def _without_pytorch():
    import_transformers()


def weight_of(kind, rows, depth):
    """As it is stored, its encoding, and the numbers that the gguf package reads in it."""
    weight = generator.standard_normal((rows, depth), np.float32)
    if kind in HALVES:
        stored = weight.astype(HALVES[kind])
        return stored, stored.dtype.name, stored.astype(np.float64)
    number = gguf.GGMLQuantizationType[kind]
    stored = tiny_llama.blocks_of(weight, number)
    return stored, f"gguf:{kind.lower()}", np.float64(gguf.dequantize(stored, number))


def multiply(kind, a, precision="highest", is_packed=True, activation=""):
    """Gives the kernels, and the error of each row beside its largest result."""
    stored, encoding, weight = weight_of(kind, 19, a.shape[1])
    bias, residual = generator.standard_normal(19, np.float32), a[:, :19] / 2
    graph = infini.GraphBuilder(device="cuda", fallback=False, precision=precision)
    inputs = {"a": a, "residual": residual} | ({} if is_packed else {"b": stored})
    given = {name: graph.input(name, x.dtype, x.shape) for name, x in inputs.items()}
    operands = given["a"], given.get("b", stored), bias, given["residual"]
    y = graph.apply("matmul", *operands, encoding=encoding, k=a.shape[1], activation=activation)
    model, expected = graph.build({"y": y}), a @ weight.T + bias + residual
    if activation:
        expected *= (1 + np.tanh((2 / np.pi) ** 0.5 * (expected + 0.044715 * expected**3))) / 2
    actual = model.run(inputs)["y"]
    np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))
    errors = np.nan_to_num(abs(actual - expected) / abs(expected).max(1, keepdims=True))
    return kernels(model, inputs), errors.max()


@pytest.mark.parametrize("kind", [*HALVES, *QUANTIZED])
@pytest.mark.parametrize(
    ("rows", "depth", "precision", "kernel", "tolerance"),
    [
        (1, 8448, "highest", "few_rows", 1e-5),
        (3, 2816, "medium", "few_rows", 1e-5),
        (9, 512, "high", "cublaslt", 2e-3),
        (9, 512, "highest", "cublaslt", 1e-5),
        (9, 512, "medium", "cublaslt_16bit", 1e-2),
    ],
)
def test_products(kind, rows, depth, precision, kernel, tolerance):
    a = generator.standard_normal((rows, depth), np.float32)
    for options in ({}, {"is_packed": False, "activation": "gelu_tanh"}):
        names, error = multiply(kind, a, precision, **options)
        assert (names, error < tolerance) == ({f"{kernel}.cuda"}, True), error


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", HALVES)
def test_rows_beyond_the_range_of_float16_keep_their_results(kind):
    sizes = np.float32([1e30, 1e6, 1e-20, 0, 1, 1, 1])[:, None]
    a = generator.standard_normal((7, 203), np.float32) * sizes
    a[4, 100], a[5, 100] = np.nan, np.inf
    assert multiply(kind, a, "medium")[1] < 1e-2


@pytest.mark.parametrize("kind", [*HALVES, *QUANTIZED])
def test_look_ups_and_experts(kind):
    stored, encoding, weight = weight_of(kind, 12, 512)
    x, chosen = generator.standard_normal((2, 512), np.float32), np.array([[2, 0], [1, 1]])
    graph = infini.GraphBuilder(device="cuda", fallback=False)
    ids, form = graph.input("ids", "int64", [2, 2]), {"encoding": encoding, "k": 512}
    model = graph.build(
        {
            "rows": graph.apply("get_rows", stored, indices=ids, **form),
            "products": graph.apply("grouped_matmul", x, stored, ids, groups=3, **form),
        }
    )
    rows, products = model.run({"ids": chosen}).values()
    assert {"grouped.cuda", "widening.cuda"} <= kernels(model, {"ids": chosen})
    np.testing.assert_allclose(rows, weight[chosen], 1e-6, 1e-7)
    expected = np.einsum("tk,tcnk->tcn", x, weight.reshape(3, 4, 512)[chosen])
    np.testing.assert_allclose(products, expected, 0, 1e-5 * abs(expected).max())


def start(model, prompt, **options):
    return infini.generate(model, prompt, chat=False, max_tokens=4, **options)


@pytest.mark.parametrize(
    ("form", "precision", "tolerance"),
    [("BF16", "highest", 1e-4), ("BF16", None, 0.1), ("F16", None, 0.1), ("Q4_K", None, 0.1)],
)
def test_a_batch_follows_float64(tmp_path, form, precision, tolerance):
    if form in HALVES:
        weights = tiny_llama.write_safetensors(tmp_path, HALVES[form])
    else:
        weights = tiny_llama.write_gguf(tmp_path := tmp_path / "tiny.gguf", form)
    model = infini.load_text_model(tmp_path, device="cuda", precision=precision)
    on_device = [start(model, prompt, temperature=0) for prompt in ("abcdefg", "hi")]
    answers = [*on_device, start(model, "on the host", temperature=0, logprobs=0)]
    tiny_llama.run_together(model, answers)
    for answer in answers:
        ids = answer.prompt_tokens + answer.tokens
        rows = tiny_llama.log_probabilities(weights, ids[:-1])[len(answer.prompt_tokens) - 1 :]
        chosen = rows[np.arange(len(rows)), answer.tokens]
        np.testing.assert_allclose(chosen, rows.max(1), 0, tolerance)
    np.testing.assert_allclose(
        [each.logprob for each in answers[-1].logprobs], chosen, 0, tolerance
    )
    is_rounded = "encoded_16bit.cuda" in {step.kernel for step in model.model.steps()}
    assert is_rounded == (precision is None)


def test_a_bfloat16_checkpoint_keeps_its_range(tmp_path):
    weights = tiny_llama.write_safetensors(tmp_path, ml_dtypes.bfloat16)
    expected = start(infini.load_text_model(tmp_path, device="cuda"), "abc", temperature=0)
    "".join(expected)
    for name, weight in weights.items():
        factor = 2.0**16 if "v_proj" in name else 2.0**-16 if "o_proj" in name else 1
        weights[name] = (np.float32(weight) * factor).astype(weight.dtype)
    save_file(weights, tmp_path / "model.safetensors")
    answer = start(infini.load_text_model(tmp_path, device="cuda"), "abc", temperature=0)
    "".join(answer)
    assert answer.tokens == expected.tokens


def test_a_draw_keeps_to_its_settings_in_any_batch(tmp_path):
    weights = tiny_llama.write_safetensors(tmp_path)
    model = infini.load_text_model(tmp_path, device="cuda")
    alone = start(model, "abc", top_k=3, seed=1, logprobs=0)
    "".join(alone)
    answers = [start(model, "abc", top_k=3, seed=seed) for seed in (1, 2, 3)]
    tiny_llama.run_together(model, [*answers, start(model, "abc", presence_penalty=1)])
    assert answers[0].tokens == alone.tokens
    assert len({answer.tokens for answer in answers}) == 3
    for answer in answers:
        rows = tiny_llama.log_probabilities(weights, answer.prompt_tokens + answer.tokens[:-1])
        assert all(t in row.argsort()[-3:] for t, row in zip(answer.tokens, rows[-4:], strict=True))
