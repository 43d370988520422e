"""A model that is split over ranks gives each of them one process's results."""

import contextlib
import functools
import json
import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import checkpoints
import decoders
import infini
import numpy as np
import onnx
import pytest
import tiny_llama
from graphs import Graph, assert_close, assert_fails, baseline_results
from launching import MPIEXEC, assert_passes, environment, launch

WIDTH, HEADS = 192, 6


def linear(g, x, inputs, outputs, dtype=np.float32):
    weight, bias = g.random(inputs, outputs) / inputs**0.5, g.random(outputs)
    return g.Add(g.MatMul(x, weight.astype(dtype)), bias.astype(dtype))


def by_head(g, x, heads=HEADS):
    """With sizes that are read from x itself, as exporters write them."""
    shape = g.Concat(g.Shape(x, end=2), np.array([heads, -1]), axis=0)
    return g.Transpose(g.Reshape(x, shape), perm=[0, 2, 1, 3])


def transformer(form, heads=HEADS, seed=0):
    g = Graph(seed=seed)
    x = g.input("x", ["batch", "tokens", WIDTH])
    bias = g.input("bias", [1, heads, "tokens", "tokens"])
    for _ in range(2):
        rows = g.Concat(g.Shape(x, end=1), g.Shape(bias, start=3), axis=0)
        if form == "joint":  # As GPT-2.
            parts = g.Split(linear(g, x, WIDTH, 3 * WIDTH), outputs=3, axis=-1, num_outputs=3)
            q, k, v = (by_head(g, part, heads) for part in parts)
        elif form == "stacked":  # As timm's ViT.
            stack = g.Reshape(linear(g, x, WIDTH, 3 * WIDTH), np.array([0, 0, 3, heads, -1]))
            stack = g.Transpose(stack, perm=[2, 0, 3, 1, 4])
            q, k, v = (g.Gather(stack, np.array(index)) for index in range(3))
        elif form == "open":  # As BERT: that these are the tensors' own sizes cannot be proved.
            shape = g.Concat(rows, np.array([-1, WIDTH // heads]), axis=0)
            parts = (g.Reshape(linear(g, x, WIDTH, WIDTH), shape) for _ in range(3))
            q, k, v = (g.Transpose(part, perm=[0, 2, 1, 3]) for part in parts)
        else:
            q, k, v = (by_head(g, linear(g, x, WIDTH, WIDTH), heads) for _ in range(3))
        scores = g.Add(g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 0.2), bias)
        shares = g.Sigmoid(scores) if form == "unfused" else g.Softmax(scores)
        joined = g.Concat(rows, [-1], axis=0) if form == "open" else np.array([0, 0, WIDTH])
        mixed = g.Reshape(g.Transpose(g.MatMul(shares, v), perm=[0, 2, 1, 3]), joined)
        attended = g.Add(x, linear(g, mixed, WIDTH, WIDTH))
        if form != "parallel":  # As Falcon and Phi, whose MLP does not wait for the attention.
            x = attended = g.LayerNormalization(attended, g.random(WIDTH))
        hidden = g.Mul(g.Gelu(linear(g, x, WIDTH, 224)), linear(g, x, WIDTH, 224))
        x = g.Add(attended, linear(g, hidden, 224, WIDTH))
    return g.model(x)


def inputs_of(batch, tokens, heads=HEADS):
    rng = np.random.default_rng(0)
    shapes = {"x": (batch, tokens, WIDTH), "bias": (1, heads, tokens, tokens)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def count(model, op):
    return [step.op for step in model.steps()].count(op)


def products_of(model, inputs):
    return sum(step.operations for step in model.steps(inputs) if step.op == "matmul")


def split_transformers():
    group = infini.distributed.init()
    for form in ("plain", "joint", "stacked", "unfused", "open", "parallel"):
        proto = transformer(form)
        for options in ({}, {"optimize": False}, {"weights": "int4"}):
            whole, split = infini.load(proto, **options), infini.load(proto, group=group, **options)
            for inputs in (inputs_of(1, 1), inputs_of(2, 7)):
                expected = (
                    whole.run(inputs).values()
                    if "weights" in options
                    else baseline_results(proto, inputs)
                )
                assert_close(*split.run(inputs).values(), *expected, 1e-4)
            assert split.explain().count("all_reduce") == 4, (form, options)
            assert products_of(split, inputs) < 1.2 * products_of(whole, inputs) / group.size, form


def split_decoders():
    group = infini.distributed.init()
    sizes = {"layers": 2, "heads": 6, "head_size": 32}
    protos = [decoders.gpt2(**sizes), decoders.merged(**sizes, kv_heads=6)]
    protos += [decoders.llama(**sizes, kv_heads=heads) for heads in (1, group.size, 6)]
    protos += [decoders.grouped_query(bits, **sizes, kv_heads=6) for bits in (None, 4)]
    for proto in protos:
        split, outputs = infini.load(proto, group=group), None
        for ids in ([3, 1, 4, 1, 5], [9]):
            inputs = decoders.feed(proto, ids, outputs and [*outputs.values()], head_size=32)
            outputs = split.run(inputs)
            for actual, expected in zip(
                outputs.values(), baseline_results(proto, inputs), strict=True
            ):
                assert_close(actual, expected, 1e-4)
        assert split.explain().count("all_reduce") >= 4


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("check", [split_transformers, split_decoders])
def test_results(check, ranks):
    assert_passes(ranks, check)


def split_only_pairs():
    group = infini.distributed.init()

    def reductions(between, dtype=np.float32, shows_hidden=False):
        g = Graph()
        hidden = between(g, linear(g, g.input("x", ["rows", 128], dtype), 128, 135, dtype))
        proto = g.model(linear(g, hidden, 135, 128, dtype), *[hidden] * shows_hidden)
        split, inputs = infini.load(proto, group=group), {"x": g.random(3, 128).astype(dtype)}
        for actual, expected in zip(
            split.run(inputs).values(), infini.load(proto).run(inputs).values(), strict=True
        ):
            assert_close(actual, expected, 1e-5 if dtype == np.float32 else 2e-3)
        return count(split, "all_reduce")

    assert reductions(lambda g, x: g.Relu(x)) == 1
    assert reductions(lambda g, x: g.Relu(x), np.float16) == 1
    assert reductions(lambda g, x: g.PRelu(x, g.random(135))) == 1
    assert reductions(lambda g, x: g.Relu(x), shows_hidden=True) == 0
    assert reductions(lambda g, x: g.Softmax(x)) == 0
    assert reductions(lambda g, x: g.CumSum(x, np.array(1))) == 0
    assert reductions(lambda g, x: g.Slice(x, *np.array([[-1], [-999], [1], [-1]]))) == 0


def split_odd_graphs():
    """Each gives the number of sums, and the results of one process."""
    group = infini.distributed.init()

    def skip(g, x):
        hidden = g.Relu(linear(g, x, 64, 64))
        return g.Add(linear(g, g.Relu(linear(g, x, 64, 64)), 64, 64), hidden), linear(
            g, hidden, 64, 8
        )

    def interactions(g, x):
        rows = g.Reshape(linear(g, x, 64, 40), [-1, 5, 8])
        return [linear(g, g.Flatten(g.MatMul(rows, g.Transpose(rows, perm=[0, 2, 1]))), 25, 8)]

    def adapter(g, x):
        return [g.Add(x, linear(g, linear(g, x, 64, 8), 8, 64))]

    for build, sums in [(skip, 1), (interactions, 0), (adapter, 0)]:
        g = Graph()
        proto, inputs = g.model(*build(g, g.input("x", ["rows", 64]))), {"x": g.random(3, 64)}
        with contextlib.nullcontext() if sums else pytest.warns(match="each rank computes all"):
            split = infini.load(proto, group=group)
        assert_close([*split.run(inputs).values()], baseline_results(proto, inputs))
        assert count(split, "all_reduce") == sums


@pytest.mark.parametrize("check", [split_only_pairs, split_odd_graphs])
def test_what_cannot_be_split_is_repeated(check):
    assert_passes(2, check)


def refuse_differences():
    group = infini.distributed.init()
    rank, proto = group.rank, transformer("plain")

    def load(model=proto, **options):
        return infini.load(model, group=group, **options)

    assert_fails(lambda: load(transformer("plain", seed=rank)), "the ranks differ", "the model")
    assert_fails(lambda: load(transformer("joint") if rank else proto), "the model")
    assert_fails(lambda: load(weights="int8" if rank else None), "weights=exact", "weights=int8")
    assert_fails(lambda: load("absent.onnx" if rank else proto), "absent.onnx")
    assert_fails(lambda: load(threads=1 - rank), "threads")
    assert_fails(lambda: load(weights="int3" if rank else None), "int3")
    assert_fails(lambda: infini.load_text_model(f"/absent{rank}", group=group), "/absent")
    for form, optimize in [("plain", True), ("plain", False), ("open", True)]:
        odd = functools.partial(load, transformer(form, heads=3), optimize=optimize)
        assert_fails(odd, "2 ranks do not divide the 3 heads")
    g = Graph()
    assert_fails(lambda: load(g.model(g.RandomNormalLike(g.input("x", [2])))), "random")

    model, other, inputs = load(), load(transformer("joint")), inputs_of(1, 4)
    assert_fails(lambda: model.run(inputs_of(1 + rank, 4)), 'input "x"', "[2, 4, 192]")
    assert_fails(lambda: model.run({**inputs, "x": inputs["x"] + rank}), "values", '"x"')
    assert_fails(lambda: model.run({"x": inputs["x"]} if rank else inputs), '"bias"')
    assert_fails(lambda: model.run(inputs, outputs=["absent"] if rank else None), "absent")
    assert_fails(lambda: model.run({**inputs, "x": "text"} if rank else inputs), '"x"')
    group.barrier()
    assert_fails(lambda: (other if rank else model).run(inputs), "a run of the model")
    assert_fails(lambda: model.run(inputs_of(1, 4, heads=2)), '"bias"')
    assert_close(*model.run(inputs).values(), *baseline_results(proto, inputs), 1e-4)


def test_ranks_that_differ_all_get_an_error_and_go_on():
    assert_passes(2, refuse_differences)


def read_a_part(path):
    def bytes_read(**options):
        def so_far():
            return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])

        before = so_far()
        infini.load(path, **options)
        return so_far() - before

    group = infini.distributed.init()
    assert bytes_read(group=group) < 0.6 * Path(f"{path}.data").stat().st_size


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs /proc")
def test_a_rank_reads_only_its_part(tmp_path):
    g = Graph()
    proto = g.model(linear(g, g.Relu(linear(g, g.input("x", [1, 1024]), 1024, 2048)), 2048, 1024))
    onnx.save(proto, tmp_path / "model", save_as_external_data=True, location="model.data")
    assert_passes(2, read_a_part, str(tmp_path / "model"))


def generate_from(folder):
    group = infini.distributed.init()
    whole, split = infini.load_text_model(folder), infini.load_text_model(folder, group=group)
    assert count(split.model, "all_reduce") == 4
    group.barrier()  # A load needs no follower.
    if group.rank > 0:
        return split.follow()
    for prompt in ("The quick brown fox", "The quick brown fox jumps", "The quick brown"):
        answers = [
            infini.generate(
                model, prompt, chat=False, max_tokens=8, logprobs=0, logit_bias={1: -100}
            )
            for model in (whole, split)
        ]
        assert "".join(answers[0]) == "".join(answers[1])
        logprobs = ([each.logprob for each in answer.logprobs] for answer in answers)
        np.testing.assert_allclose(*logprobs, atol=0.05 if folder.endswith("gguf") else 1e-4)
    return None


@pytest.mark.parametrize(("form", "ranks"), [("safetensors", 4), ("gguf", 2), ("onnx", 2)])
def test_generation(tmp_path, form, ranks):
    if form == "safetensors":
        tiny_llama.write_safetensors(tmp_path, tiny_llama.HALVES[1])
    elif form == "gguf":
        tiny_llama.write_gguf(tmp_path := tmp_path / "tiny.gguf", "Q4_0")
    else:
        checkpoints.write(tmp_path, decoders.llama(layers=2))
    assert_passes(ranks, generate_from, str(tmp_path))


def test_the_commands(tmp_path):
    tiny_llama.write_safetensors(tmp_path)
    expected = "".join(infini.generate(tmp_path, "Hello", max_tokens=9))
    command = [sys.executable, "-m", "infini"]
    generate = [*command, "generate", tmp_path, "--prompt=Hello", "--max-tokens=9"]
    result = launch(2, *generate)
    assert (result.returncode, result.stdout.rstrip("\n")) == (0, expected.rstrip("\n"))
    assert launch(3, *generate).stderr.count("3 ranks do not divide the 4 heads") == 3

    words = [MPIEXEC, "-n", "2", *command, "serve", tmp_path, "--port=0"]
    with subprocess.Popen(
        words, env=environment(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 9}
            client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with client.open(f"{address}/chat/completions", json.dumps(body).encode(), 60) as reply:
                assert json.load(reply)["choices"][0]["message"]["content"] == expected
        finally:
            server.send_signal(signal.SIGINT)
        server.wait(60)
