"""Strings and maps, against ONNX Runtime or Python's own str."""

import concurrent.futures
import itertools
import sys

import infini
import numpy as np
import pandas as pd
import pytest
from graphs import Fed, Graph, assert_fails, check, check_node
from infini import onnxruntime as stand_in
from infini.cli import main
from onnx import TensorProto, helper

RNG = np.random.default_rng(0)
MICROSOFT, ML = {"domain": "com.microsoft"}, {"domain": "ai.onnx.ml"}


def texts(*shape, alphabet="ab Zé東😀,", longest=9):
    lengths = RNG.integers(longest + 1, size=shape).ravel()
    made = ["".join(RNG.choice(list(alphabet), length)) for length in lengths]
    return np.array(made, object).reshape(shape)


def words(*shape):
    return texts(*shape, alphabet="aé", longest=2)


def one_node(op_type, x, *others, **attributes):
    g = Graph()
    return g.model(getattr(g, op_type)(g.input("x", None, x.dtype), *others, **attributes))


def run_node(op_type, x, *others, **attributes):
    return next(
        iter(infini.load(one_node(op_type, x, *others, **attributes)).run({"x": x}).values())
    )


INDICES = np.array([[2, 0, 1], [1, 2, 0]])
MOVEMENTS = {
    "Compress": ([np.array([True, False])], {"axis": 0}),
    "Concat": ([words(2, 2)], {"axis": 1}),
    "Expand": ([np.array([4, 1, 1])], {}),
    "Flatten": ([], {"axis": 0}),
    "Gather": ([INDICES], {"axis": 1}),
    "GatherElements": ([INDICES], {"axis": 1}),
    "GatherND": ([np.array([[1, 2], [0, 0]])], {}),
    "Identity": ([], {}),
    "Reshape": ([np.array([3, 2])], {}),
    "ReverseSequence": ([np.array([2, 1, 2])], {}),
    "ScatterElements": ([INDICES, words(2, 3)], {"axis": 1}),
    "ScatterND": ([np.array([[1]]), words(1, 3)], {}),
    "Shape": ([], {}),
    "Slice": ([np.array([n]) for n in (2, 0, 1, -1)], {}),
    "Tile": ([np.array([2, 2])], {}),
    "Transpose": ([], {}),
    "Unsqueeze": ([np.array([1])], {}),
}


@pytest.mark.parametrize("op_type", MOVEMENTS)
def test_what_moves_elements_moves_strings(op_type):
    others, attributes = MOVEMENTS[op_type]
    check_node(op_type, Fed(texts(2, 3)), *others, **attributes)


def test_padding_is_the_empty_string():
    x = texts(2, 3)
    padded = run_node("Pad", x, np.array([0, 1, 0, 0]))
    assert padded.tolist() == [["", *row] for row in x]
    assert run_node("Trilu", x).tolist() == [list(x[0]), ["", *x[1, 1:]]]


def test_equal_strings_are_equal_wherever_they_come_from(g):
    x, y = g.input("x", ["n"], object), g.input("y", ["n"], object)
    joined = g.StringConcat(x, y)
    same = [g.Equal(x, y), g.Equal(joined, x), g.Equal(joined, np.array("aé", object))]
    chosen = g.Where(same[2], g.Constant(value_string="yes"), y)
    check(g.model(*same, chosen), *({"x": words(n), "y": words(n)} for n in (200, 0, 7)))


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    check_node("Unique", Fed(words(40)), outputs=4, sorted=is_sorted)


def test_strings_pass_through_loops_and_sequences(g):
    body = g.inner("body")
    inputs = [
        body.input("i", [], np.int64),
        body.input("go", [], bool),
        body.input("s", [2], object),
    ]
    longer = body.StringConcat(inputs[2], body.Cast(inputs[0], to=TensorProto.STRING))
    loop = body.graph(body.Identity("go"), longer, body.Identity(longer))
    last, each = g.Loop(np.array(3), "", g.input("x", [2], object), outputs=2, body=loop)
    results = infini.load(g.model(last, g.SplitToSequence(each, keepdims=0))).run({"x": ["a", ""]})
    last, each = results.values()
    assert last.tolist() == ["a012", "012"]
    assert [part.tolist() for part in each] == [["a0", "0"], ["a01", "01"], ["a012", "012"]]


def test_each_run_has_its_own_strings(g):
    model = infini.load(g.model(g.StringConcat(g.input("x", ["n"], object), np.array("!", object))))
    given = [texts(300) for _ in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.run, ({"x": x} for x in given)))
    for x, outputs in zip(given, results, strict=True):
        assert [y.tolist() for y in outputs.values()] == [[text + "!" for text in x]]


@pytest.mark.parametrize("max_splits", [None, 0, 2])
@pytest.mark.parametrize("delimiter", ["", ",", "é", "ab"])
def test_split(delimiter, max_splits):
    limit = {} if max_splits is None else {"maxsplit": max_splits}
    check_node("StringSplit", Fed(texts(9, 20)), outputs=2, delimiter=delimiter, **limit)


def test_any_white_space_splits():
    x = texts(100, alphabet="ab \t\n")
    for text, parts in zip(x, run_node("StringSplit", x), strict=True):
        assert [part for part in parts if part] == text.split()


TOKENIZERS = [
    *({"tokenexp": pattern} for pattern in (".", "[a-z]+", "a|ab", r"\b\w*\b", "^.", r"\pL{1,3}")),
    *({"separators": each} for each in ([""], [" "], [" ", ",", "ab"], ["a*"], ["[ ,]+", "東"])),
]


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize("mode", TOKENIZERS, ids=str)
def test_tokenizer(mode, mark):
    is_by_character = mode in ({"tokenexp": "."}, {"separators": [""]})
    for shortest, x in itertools.product(
        [1] if is_by_character else [1, 2], [texts(200), texts(3, 4), texts(2, longest=0)]
    ):
        settings = {"mark": mark, "mincharnum": shortest, "pad_value": "#", **mode}
        check_node("Tokenizer", Fed(x), **settings, **MICROSOFT)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("is_case_sensitive", [0, 1])
def test_normalizer(action, is_case_sensitive):
    settings = {"case_change_action": action, "is_case_sensitive": is_case_sensitive}
    x = texts(1, 90, alphabet="aAéÉß", longest=2)
    for given in (x, x[0], np.array(["É"], object)):
        proto = one_node(
            "StringNormalizer", given, stopwords=["É", "aa"], locale="C.UTF-8", **settings
        )
        check(proto, {"x": given})


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_the_case_of_every_letter(action, change):
    letters = [c for c in map(chr, range(sys.maxunicode)) if c.isalpha() and len(change(c)) == 1]
    letters = [c for c in letters if change(c) != c]
    changed = run_node("StringNormalizer", np.array(letters, object), case_change_action=action)
    assert changed.tolist() == [*map(change, letters)]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skip"), [(1, 3, 0), (2, 3, 2), (1, 2, 50)])
@pytest.mark.parametrize("has_strings", [False, True])
def test_ngrams(mode, shortest, longest, skip, has_strings):
    names = np.array(["", "a", "é", "ab"], object) if has_strings else np.arange(4) * 1000
    ngrams = [n for size in (1, 2, 3) for n in itertools.product(range(3), repeat=size)]
    pool = names[[token for ngram in ngrams for token in ngram]].tolist()
    settings = {
        "pool_strings" if has_strings else "pool_int64s": pool,
        "ngram_counts": [0, 3, 21],
        "ngram_indexes": RNG.permutation(len(ngrams)),
        "weights": RNG.standard_normal(len(ngrams)),
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": skip,
    }
    for shape in [(5, 30), (9,), (2, 0)]:
        check_node(
            "TfIdfVectorizer", Fed(names[RNG.integers(4, size=shape)]), mode=mode, **settings
        )


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    "x", [texts(60), RNG.integers(-999, 999, 9, np.int32)], ids=["text", "int"]
)
def test_hash(x, positive):
    check_node("MurmurHash3", Fed(x), seed=42, positive=positive, **MICROSOFT)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64, bool])
def test_numbers_become_strings(dtype):
    x = np.array([0, -0.0, 1, -2.5, 1 / 3, 1e-7, 1e9, 2**62, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        check_node("Cast", Fed(x.astype(dtype)), to=TensorProto.STRING)


def test_strings_become_numbers():
    reals = ["1", "-2.5", "+1e-5", " 7", "1E8", ".5", "+INF", "-inf", "NaN"]
    for to in (TensorProto.FLOAT, TensorProto.DOUBLE):
        check_node("Cast", Fed(np.array(reals, object)), to=to)
    whole = np.array(["9007199254740993", "-3", "100.5", "+4"], object)
    check_node("Cast", Fed(whole), to=TensorProto.INT64)


def test_encoders():
    x, known, numbers = Fed(words(4, 9)), ["é", "", "aa", "unused"], [7, -1, 0, 3]
    check_node("OneHotEncoder", x, cats_strings=known, **ML)
    check_node("LabelEncoder", x, keys_strings=known, values_floats=[1.0, 2, 3, 4], **ML)
    check_node("LabelEncoder", x, keys_strings=known, values_strings=known[::-1], **ML)
    integers = Fed(np.arange(-2, 9))
    check_node("LabelEncoder", integers, keys_int64s=numbers, values_strings=known, **ML)
    for given in (x, integers):
        defaults = {"default_int64": 5, "default_string": "?"}
        check_node(
            "CategoryMapper", given, cats_strings=known, cats_int64s=numbers, **defaults, **ML
        )
        g = Graph(ml_opset=1)
        y = g.LabelEncoder(g.input("x", None, given.array.dtype), classes_strings=known, **ML)
        check(g.model(y), {"x": given.array})


def with_map(op_type, key, value, **attributes):
    g = Graph()
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, None))
    g.inputs.append(helper.make_value_info("x", kind))
    return g.model(getattr(g, op_type)("x", **attributes, **ML))


def test_maps_as_inputs():
    string, integer, real = TensorProto.STRING, TensorProto.INT64, TensorProto.FLOAT
    proto = with_map("DictVectorizer", string, real, string_vocabulary=["b", "a", "é", "b"])
    check(proto, {"x": {"é": 2.0, "b": -1.0, "new": 3.0, "other": 4.0}}, {"x": {"a": 1.0}})
    assert stand_in.InferenceSession(proto).get_inputs()[0].type == "map(string,tensor(float))"
    assert_fails(lambda: infini.load(proto).run({"x": [{}, {}]}), "map from string to", "one dict")
    assert_fails(lambda: infini.load(proto).run({"x": {1: 2.0}}), "has the key 1")

    numbers = {"x": {5: 1.5, 0: -2.0, 3: 4.0}}
    check(with_map("DictVectorizer", integer, real, int64_vocabulary=[3, 4, 5]), numbers)
    check(with_map("CastMap", integer, real, cast_to="TO_INT64"), numbers)
    sparse = with_map("CastMap", integer, real, map_form="SPARSE", max_map=7)
    assert_fails(lambda: check(sparse, numbers).run({"x": {7: 1.0}}), "the keys")
    (y,) = infini.load(with_map("CastMap", integer, string)).run({"x": {2: "1e3", 1: "4"}}).values()
    assert y.tolist() == [[4, 1000]]


def test_the_forms_that_an_input_may_have():
    model = infini.load(one_node("Identity", texts(1)))
    assert model.inputs[0].type_text() == "string[...]"
    wanted = ["é", "", "b\0c"]
    encoded = [text.encode() for text in wanted]
    for x in (wanted, encoded, np.array(wanted), np.array(encoded), np.array(wanted[::-1])[::-1]):
        (y,) = model.run({"x": x}).values()
        assert (y.dtype, y.tolist()) == (object, wanted)
    missing = np.array(["a", None, np.nan, 3, pd.NA], object)
    check(one_node("Identity", missing), {"x": missing}, {"x": np.array("alone", object)})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["fine", b"caf\xe9"], 'input "x": element 1: a string is not valid UTF-8 at byte 3'),
        (["\ud800"], "not valid UTF-8"),
        (np.arange(3), "holds int64; pass strings"),
        ([["a"], ["b", "c"]], "holds list"),
    ],
)
def test_bad_inputs(x, message):
    model = infini.load(one_node("Identity", texts(1)))
    for call in (model.run, model.check_inputs):
        with pytest.raises(infini.InputError, match=message):
            call({"x": x})


TOKENS = {"mark": 0, "mincharnum": 1, "pad_value": "#", **MICROSOFT}
NGRAMS = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 0, "mode": "TF"}
NGRAMS |= {"pool_strings": ["a", "b", "c"], "ngram_indexes": [0]}


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("RegexFullMatch", {"pattern": "(a"}, 'the pattern "(a" is not valid'),
        ("RegexFullMatch", {"pattern": r"(a)\1"}, "RE2's syntax"),
        ("RegexFullMatch", {"pattern": b"\xff"}, "UTF-8"),
        ("Tokenizer", {"tokenexp": "[a", **TOKENS}, "missing ]"),
        ("Tokenizer", {"tokenexp": r"\C", **TOKENS}, "cuts a character"),
        ("Tokenizer", TOKENS, "either a pattern"),
        ("StringSplit", {"delimiter": b"\xa9"}, "UTF-8"),
        ("StringNormalizer", {"locale": "tr_TR"}, "locale"),
        ("TfIdfVectorizer", {"ngram_counts": [0, 9], **NGRAMS}, "ngram_counts"),
        ("TfIdfVectorizer", {"ngram_counts": [0, 0], **NGRAMS}, "within an n-gram"),
        ("TfIdfVectorizer", {"ngram_counts": [0], **NGRAMS}, "fewer entries"),
        ("OneHotEncoder", {"cats_int64s": [1], **ML}, "its input is string"),
        ("OneHotEncoder", {"cats_strings": ["a"], "zeros": 0, **ML}, 'category "é" is not'),
        ("DictVectorizer", {"string_vocabulary": ["a"], **ML}, "must be a map"),
        ("Cast", {"to": TensorProto.FLOAT}, '"é" is not a number'),
        ("BitCast", {"to": TensorProto.INT64}, "no bits"),
        ("Neg", {}, "string"),
        ("ReduceMax", {}, "must hold numbers"),
    ],
)
def test_bad_nodes(op_type, attributes, message):
    assert_fails(lambda: run_node(op_type, np.array(["é"], object), **attributes), op_type, message)


def test_no_model_can_make_a_string_of_bits():
    assert_fails(lambda: run_node("BitCast", np.array([8]), to=TensorProto.STRING), "cannot be")
    add = (np.array([[0]]), words(1))
    assert_fails(lambda: run_node("ScatterND", words(2), *add, reduction="add"), "only be replaced")
    proto = one_node("Concat", words(1), words(1), axis=0)
    stored = proto.graph.initializer[0]
    stored.string_data[0] = b"\xc3"
    assert_fails(lambda: infini.load(proto), "UTF-8")
    stored.ClearField("string_data")
    stored.raw_data = b"12345678"
    assert_fails(lambda: infini.load(proto), "0 strings are stored")


def test_the_command(tmp_path, capsys):
    path, given, saved = (str(tmp_path / name) for name in ("m.onnx", "x.npy", "y.npz"))
    x = np.array(["A\x1b[2J", "é"])
    proto = one_node("StringConcat", x.astype(object), np.array("!", object))
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    np.save(given, x)
    assert main(["run", path, "--input", given, "--output", saved]) == 0
    assert "string[2]  'A\\x1b[2J!' 'é!'" in capsys.readouterr().out
    assert [y.tolist() for y in np.load(saved).values()] == [["A\x1b[2J!", "é!"]]
    assert main(["verify", path, "--input", given, "--vs", "onnxruntime"]) == 0
    assert main(["run", path, "--shape", "x=2"]) != 0
    assert "cannot be random" in capsys.readouterr().err
