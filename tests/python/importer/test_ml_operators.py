"""The operators of ai.onnx.ml one by one, against ONNX Runtime or a plain walk in Python."""

import functools
import operator
import re
from statistics import NormalDist

import graphs
import infini
import numpy as np
import onnx
import pytest
from graphs import Fed, Graph, assert_fails
from infini import onnxruntime as stand_in
from infini.cli import main
from onnx import numpy_helper

RNG = np.random.default_rng(0)
check_node = functools.partial(graphs.check_node, domain="ai.onnx.ml")
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
# Features and thresholds often tie. 0.1 and 1e300 have no float32 of their own.
VALUES = [-np.inf, -1e300, -1.0, -0.0, 0.0, 0.1, float(np.float32(0.1)), 1.0, 1e300, np.inf, np.nan]


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def random_tree(depth):
    if depth == 0 or RNG.random() < 0.15:
        return [(target, RNG.normal()) for target in range(3) if RNG.random() < 0.6]
    test = (RNG.choice(list(TESTS)), RNG.integers(4), RNG.choice(VALUES), RNG.integers(2))
    return (*test, random_tree(depth - 1), random_tree(depth - 1))


def walk(tree, row):
    while isinstance(tree, tuple):
        mode, feature, threshold, is_nan_true, if_true, if_false = tree
        x = float(row[feature])
        tree = if_true if TESTS[mode](x, threshold) or (is_nan_true and np.isnan(x)) else if_false
    return tree


def attributes_of(trees):
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    nodes, votes = [], []
    for number, root in enumerate(trees):
        queue = [root]
        for index, tree in enumerate(queue):
            if isinstance(tree, list):
                nodes.append((number, index, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(number, index, *vote) for vote in tree]
            else:
                nodes.append((number, index, *tree[:4], len(queue), len(queue) + 1))
                queue += tree[4:]
    keys = [f"nodes_{name}" for name in (*names.split(), "truenodeids", "falsenodeids")]
    keys += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    found = {key: np.array(column) for key, column in zip(keys, columns, strict=True)}
    for key in ("nodes_values", "target_weights"):
        found[f"{key}_as_tensor"] = numpy_helper.from_array(found.pop(key))
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in found.items()}


def regressor(attributes, dtype=np.float32):
    g = Graph()
    x = g.input("x", ["n", "features"], dtype)
    return g.model(g.TreeEnsembleRegressor(x, domain="ai.onnx.ml", n_targets=3, **attributes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_in_every_mode_with_ties_and_missing_values(dtype, aggregate):
    trees = [random_tree(RNG.integers(7)) for _ in range(21)]
    with np.errstate(over="ignore"):
        x = RNG.choice(VALUES, (150, 4)).astype(dtype)
    combine = {"SUM": sum, "AVERAGE": lambda w: sum(w) / len(trees), "MIN": min, "MAX": max}
    expected = np.zeros((len(x), 3), np.float32)
    for index, row in enumerate(x):
        votes = [vote for tree in trees for vote in walk(tree, row)]
        for target in {target for target, _ in votes}:
            expected[index, target] = combine[aggregate]([w for t, w in votes if t == target])

    proto = regressor(attributes_of(trees) | {"aggregate_function": aggregate}, dtype)
    model = graphs.check(proto, {"x": x}, baseline=lambda *_: [expected])
    assert model.steps()[0].kernel.startswith("interleaved")
    [whole] = model.run({"x": x}).values()
    for rows in (slice(0, 0), slice(5, 6), slice(3, 14)):
        np.testing.assert_array_equal(*model.run({"x": x[rows]}).values(), whole[rows])


def test_the_reference_kernel_walks_trees_alike(tmp_path):
    path = tmp_path / "trees.onnx"
    onnx.save(regressor(attributes_of([random_tree(5) for _ in range(9)])), path)
    assert main(["verify", str(path), "--shape", "50,4"]) == 0


def test_the_root_need_not_come_first():
    attributes = attributes_of([("BRANCH_LEQ", 0, 0.5, 0, [(0, 1.0)], [(1, 2.0)])])
    attributes["nodes_values_as_tensor"] = numpy_helper.from_array(np.float64([0, 0, 0.5]))
    attributes |= {k: v[::-1] for k, v in attributes.items() if re.fullmatch("nodes_.*(s|true)", k)}
    [y] = infini.load(regressor(attributes)).run({"x": [[0.0], [1.0]]}).values()
    np.testing.assert_array_equal(y, [[1, 0, 0], [0, 2, 0]])


def test_a_tree_that_is_one_long_chain():
    length = 100_000
    attributes = {
        "nodes_treeids": [0] * (length + 1),
        "nodes_nodeids": list(range(length + 1)),
        "nodes_modes": ["BRANCH_LEQ"] * length + ["LEAF"],
        "nodes_featureids": [0] * (length + 1),
        "nodes_values": [0.0] * (length + 1),
        "nodes_truenodeids": [*range(1, length + 1), 0],
        "nodes_falsenodeids": [length] * (length + 1),
    }
    votes = {"treeids": [0], "nodeids": [length], "ids": [1], "weights": [2.0]}
    model = infini.load(regressor(attributes | {f"target_{k}": v for k, v in votes.items()}))
    np.testing.assert_array_equal(*model.run({"x": [[-1.0]]}).values(), [[0, 2, 0]])


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_missing_value_tracks_true": [1]}, "must have 3 entries"),
        ({"nodes_truenodeids": [7, 0, 0]}, "node 7, which is missing"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 twice"),
        ({"nodes_featureids": [-1, 0, 0]}, "nodes_featureids holds -1"),
        ({"nodes_featureids": [4, 0, 0]}, "feature 4, but the input has 4"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "no mode"),
        ({"nodes_treeids": [0, 0]}, "nodes_treeids must have 3 entries"),
        ({"target_ids": [0, 3]}, "target_ids holds 3"),
    ],
)
def test_a_malformed_tree_is_refused(change, text):
    attributes = attributes_of([("BRANCH_LEQ", 0, 0.5, 0, [(0, 1.0)], [(1, 2.0)])]) | change
    assert_fails(lambda: infini.load(regressor(attributes)).run({"x": floats(2, 4)}), text)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_post_transforms(transform):
    weights = {"coefficients": [*floats(8), 0, 0, 0, 0.0], "intercepts": [0.5, -1.0, 0.0]}
    options = {"classlabels_ints": [7, 3, 9], "post_transform": transform, "outputs": 2}
    check_node("LinearClassifier", Fed(floats(20, 4)), **weights, **options)


def test_probit_is_the_inverse_of_the_normal_distribution():
    x = np.float32([[0], [1e-6], [0.01], [0.4999], [0.5], [0.7], [0.9999], [1]])
    inner = [[NormalDist().inv_cdf(float(p))] for p in x[1:-1, 0]]
    expected = np.float32([[-np.inf], *inner, [np.inf]])
    options = {"coefficients": [1.0], "post_transform": "PROBIT", "baseline": lambda *_: [expected]}
    check_node("LinearRegressor", Fed(x), **options)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("ArrayFeatureExtractor", [floats(3, 4, 5), np.int64([[4, 0], [1, 1]])], {}),
        ("ArrayFeatureExtractor", [np.arange(5), np.int64([3, 1])], {}),
        ("Binarizer", [floats(3, 4)], {"threshold": 0.3}),
        ("FeatureVectorizer", [floats(3, 4), floats(3, 2)], {"inputdimensions": [3, 4]}),
        ("Imputer", [np.int64([[0, 5], [7, 0]])], {"imputed_value_int64s": [2**60 + 1, 3]}),
        ("Imputer", [np.float32([[0, 5], [7, 0]])], {"imputed_value_floats": [0.5]}),
        ("Normalizer", [np.abs(floats(3, 4)) * np.float32([[1], [0], [1]])], {"norm": "MAX"}),
        ("Normalizer", [floats(3, 4) * np.float32([[1], [0], [1]])], {"norm": "L2"}),
        ("OneHotEncoder", [np.int64([[4, 9], [0, -2]])], {"cats_int64s": [4, -2, 0]}),
        ("Scaler", [np.int64([[4, 9], [0, -2]])], {"offset": [1.0, 2.0], "scale": [0.5, 3.0]}),
        (
            "LabelEncoder",
            [np.arange(-3, 30)],
            {"keys_int64s": [9, -1, 4, 20, 2**60, 0], "values_floats": floats(6).tolist()},
        ),
        (
            "LabelEncoder",
            [np.float32([np.nan, 1.5, -0.0, 2, np.inf])],
            {"keys_floats": [1.5, 0.0, np.inf], "values_int64s": [1, 2, 3], "default_int64": 7},
        ),
    ],
)
def test_features(op_type, inputs, attributes):
    check_node(op_type, *map(Fed, inputs), **attributes)


def test_nan_can_be_a_key():
    mapping = {"keys_floats": [2.0, np.nan], "values_int64s": [5, 6]}
    x = Fed(np.float32([np.nan, 2, 3]))
    check_node("LabelEncoder", x, **mapping, baseline=lambda *_: [np.int64([6, 5, -1])])


@pytest.mark.parametrize("is_cast", [False, True])
def test_nan_is_no_category(g, is_cast):
    x = g.input("x", [3])
    codes = g.Cast(x, to=onnx.TensorProto.INT64)
    hot = g.OneHotEncoder(codes if is_cast else x, cats_int64s=[0, 1], domain="ai.onnx.ml")
    labels = g.LabelEncoder(codes, keys_int64s=[0, 1], values_int64s=[5, 6], domain="ai.onnx.ml")
    expected = [np.float32([[0, 0], [1, 0], [0, 1]]), np.int64([-1, 5, 6])]
    graphs.check(
        g.model(hot, labels), {"x": np.float32([np.nan, 0, 1])}, baseline=lambda *_: expected
    )


def test_an_unknown_category_is_an_error_where_the_node_says_so():
    options = {"cats_int64s": [1, 2], "zeros": 0}
    check_node("OneHotEncoder", Fed(np.int64([2, 1])), **options)
    unknown = Fed(np.int64([2, 3]))
    assert_fails(
        lambda: check_node("OneHotEncoder", unknown, **options, baseline=lambda *_: []),
        "category 3",
    )


def test_zip_map_gives_a_list_of_dicts_in_every_front_end(g, tmp_path):
    x = g.Relu(g.input("x", ["n", 2]))
    maps = g.ZipMap(x, classlabels_int64s=[9, 4], domain="ai.onnx.ml")
    path = tmp_path / "maps.onnx"
    onnx.save(g.model(x, maps), path)
    inputs = {"x": np.float32([[1, 2], [3, 4]])}
    outputs = infini.load(path).run(inputs)
    assert outputs[maps] == [{9: 1, 4: 2}, {9: 3, 4: 4}]
    np.testing.assert_array_equal(outputs[x], inputs["x"])

    session = stand_in.InferenceSession(path)
    assert session.get_outputs()[1].type == "seq(map(int64,tensor(float)))"
    assert session.run([maps], inputs) == [outputs[maps]]
    for command in (["run"], ["verify"], ["verify", "--vs", "onnxruntime"]):
        assert main([*command, str(path), "--shape", "3,2"]) == 0
    saved = tmp_path / "empty.npz"
    assert main(["run", str(path), "--shape", "0,2", "--output", str(saved)]) == 0
    assert np.load(saved)[maps].shape == (0, 2)
