"""Exports of scikit-learn, LightGBM and XGBoost give the results of those libraries."""

import itertools

import infini
import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common import data_types
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, FeatureHasher, text
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

pytestmark = pytest.mark.filterwarnings("ignore")
FEATURES = 6
FEW = {"n_estimators": 12, "random_state": 0}


def data(classes, has_missing):
    """The last feature is a category. Without classes, the target is a number."""
    rng = np.random.default_rng(classes)
    x = rng.standard_normal((400, FEATURES)).astype(np.float32)
    x[:, -1] = rng.integers(0, 9, len(x))
    y = x[:, 0] * x[:, 1] + x[:, 2] + x[:, -1] % 3 + rng.standard_normal(len(x)) / 2
    if classes:
        y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    if has_missing:
        x[rng.random(x.shape) < 0.1] = np.nan
    return x, y


def check(estimator, classes, export, has_missing=False, **fit_options):
    x, y = data(classes, has_missing)
    estimator.fit(x[:300], y[:300], **fit_options)
    model = infini.load(export(estimator, x[:1]).SerializeToString())
    x = x[300:]
    first, *rest = model.run({model.inputs[0].name: x}).values()
    np.testing.assert_allclose(first.ravel(), estimator.predict(x), rtol=1e-4, atol=1e-4)
    if is_classifier(estimator) and hasattr(estimator, "predict_proba"):
        scores = [list(row.values()) for row in rest[0]] if model.outputs[1].map_keys else rest[0]
        np.testing.assert_allclose(scores, estimator.predict_proba(x), atol=1e-4)


def preprocessed(last):
    numbers = make_pipeline(StandardScaler(), PCA(4), Normalizer("max"))
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((numbers, list(range(5))), (categories, [5])), last
    )


CLASSIFIERS = {
    "logistic": lambda: preprocessed(linear_model.LogisticRegression()),
    "linear_svc": svm.LinearSVC,
    "svc": svm.SVC,
    "svc_with_probabilities": lambda: svm.SVC(probability=True, random_state=0),
    "polynomial_svc": lambda: svm.SVC(kernel="poly", coef0=1),
    "tree": lambda: tree.DecisionTreeClassifier(random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(13, min_samples_leaf=3, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(**FEW),
    "naive_bayes": naive_bayes.GaussianNB,
    "perceptron": lambda: neural_network.MLPClassifier([8], max_iter=20, random_state=0),
}
REGRESSORS = {
    "ridge": lambda: preprocessed(linear_model.Ridge()),
    "svr": svm.SVR,
    "sigmoid_svr": lambda: svm.SVR(kernel="sigmoid", gamma=0.01),
    "one_class_svm": svm.OneClassSVM,
    "forest": lambda: ensemble.ExtraTreesRegressor(**FEW),
    "boosting": lambda: ensemble.GradientBoostingRegressor(**FEW),
    "neighbours": neighbors.KNeighborsRegressor,
    "isolation_forest": lambda: ensemble.IsolationForest(**FEW),
}


def from_sklearn(estimator, example):
    return skl2onnx.to_onnx(estimator, example, target_opset={"": 18, "ai.onnx.ml": 3})


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_scikit_learn_classifiers(name, classes):
    check(CLASSIFIERS[name](), classes, from_sklearn)


@pytest.mark.parametrize("name", REGRESSORS)
def test_scikit_learn_regressors_and_detectors(name):
    check(REGRESSORS[name](), 0, from_sklearn)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("option", ["decision_leaf", "decision_path"])
@pytest.mark.parametrize("name", ["tree", "forest"])
def test_the_leaves_and_paths_of_trees(name, option, classes):
    x, y = data(classes, has_missing=False)
    estimator = CLASSIFIERS[name]().set_params(max_depth=4).fit(x, y)
    proto = skl2onnx.to_onnx(estimator, x[:1], options={option: True, "zipmap": False})
    found = infini.load(proto).run({"X": x})[option]
    if option == "decision_leaf":
        np.testing.assert_array_equal(found.ravel(), estimator.apply(x).ravel())
    else:
        paths = estimator.decision_path(x)
        visited = (paths[0] if name == "forest" else paths).toarray()
        assert ["".join(row) for row in found] == ["".join(map(str, row)) for row in visited]


def test_every_link_that_leads_back_is_refused():
    x = np.arange(16, dtype=np.float32)[:, None]
    estimator = tree.DecisionTreeRegressor().fit(x, x[:, 0])
    ancestors = estimator.decision_path(x).toarray()
    splits = np.flatnonzero(estimator.tree_.children_left >= 0)
    for side, split in itertools.product(["true", "false"], splits):
        above = np.flatnonzero(ancestors[ancestors[:, split] == 1].all(0))
        for target in above:
            proto = from_sklearn(estimator, x)
            links = {each.name: each.ints for each in proto.graph.node[0].attribute}
            links[f"nodes_{side}nodeids"][split] = target
            with pytest.raises(infini.ModelError, match="cycle"):
                infini.load(proto)


def test_missing_values_in_a_pipeline():
    pipeline = make_pipeline(SimpleImputer(), linear_model.LogisticRegression())
    check(pipeline, 3, from_sklearn, has_missing=True)


def assert_classifies_alike(estimator, given, model, inputs):
    labels, scores = model.run(inputs).values()
    assert list(labels) == list(estimator.predict(given))
    rows = [[row[label] for label in estimator.classes_] for row in scores]
    np.testing.assert_allclose(rows, estimator.predict_proba(given), atol=1e-4)


ENCODERS = {
    "one_hot": lambda: OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    "ordinal": lambda: OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    ),
    "target": TargetEncoder,
}


@pytest.mark.parametrize("last", ["logistic", "forest", "svc_with_probabilities"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_table_with_categories_and_labels_as_strings(encoder, last):
    x, y = data(2, has_missing=True)
    towns = np.array(["Oslo", "Zürich", "東京", "", np.nan, "Lima"], object)
    places = np.nan_to_num(x[:, -1]).astype(int) % 5
    places[-3:] = 5  # Not among those that it is trained on.
    table = pd.DataFrame({"size": x[:, 2], "town": pd.Series(towns[places], dtype=object)})
    columns = make_column_transformer((SimpleImputer(), ["size"]), (ENCODERS[encoder](), ["town"]))
    final = linear_model.LogisticRegression() if last == "logistic" else CLASSIFIERS[last]()
    pipeline = make_pipeline(columns, final).fit(table[:300], np.array(["no", "sí"])[y[:300]])
    model = infini.load(from_sklearn(pipeline, table[:1]))
    inputs = {name: table[[name]][300:] for name in table}
    assert_classifies_alike(pipeline, table[300:], model, inputs)


def documents(count):
    rng = np.random.default_rng(count)
    words = ["The", "cat", "DOG", "ran", "far", "to", "town", "42", "it", "rains", "x_y"]
    gaps = [" ", ", ", ".\n", " - "]
    return [
        "".join(rng.choice(words) + rng.choice(gaps) for _ in range(rng.integers(12)))
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.CountVectorizer(),
        text.CountVectorizer(binary=True, lowercase=False),
        text.TfidfVectorizer(ngram_range=(1, 3)),
        text.TfidfVectorizer(stop_words=["the", "to"], norm="l1"),
    ],
    ids=["counts", "binary", "ngrams", "stop_words"],
)
def test_text_pipelines(vectorizer):
    known, new = documents(90), [*documents(40), "wholly unknown words"]
    pipeline = make_pipeline(vectorizer, naive_bayes.MultinomialNB())
    pipeline.fit(known, [document.count("a") % 3 for document in known])
    types = [("x", data_types.StringTensorType([None, 1]))]
    model = infini.load(skl2onnx.convert_sklearn(pipeline, initial_types=types))
    assert {"tokenize", "count_ngrams"} <= {step.op for step in model.steps()}
    assert_classifies_alike(pipeline, new, model, {"x": [[document] for document in new]})


def test_a_pipeline_that_takes_a_dict():
    x, y = data(3, has_missing=False)
    rows = [{f"f{index}": float(v) for index, v in enumerate(row) if v > 0} for row in x]
    pipeline = make_pipeline(DictVectorizer(sparse=False), linear_model.LogisticRegression())
    pipeline.fit(rows, y)
    values = data_types.FloatTensorType([1])
    types = [("x", data_types.DictionaryType(data_types.StringTensorType([1]), values))]
    model = infini.load(skl2onnx.convert_sklearn(pipeline, initial_types=types))
    for row in [*rows[:9], {}, {"f2": 1.0, "unknown": 5.0}]:
        assert_classifies_alike(pipeline, [row], model, {"x": row})


def test_hashed_features():
    hasher = FeatureHasher(16, input_type="string", dtype=np.float32)
    rows = np.array([document[:9].ljust(3, "é") for document in documents(30)]).reshape(10, 3)
    types = [("x", data_types.StringTensorType([None, 3]))]
    model = infini.load(skl2onnx.convert_sklearn(hasher.fit(rows), initial_types=types))
    (counts,) = model.run({"x": rows}).values()
    np.testing.assert_array_equal(counts, hasher.transform(rows).toarray())


INPUTS = [("x", FloatTensorType([None, FEATURES]))]


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_lightgbm_with_categories_and_missing_values(classes):
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    estimator = kind(**FEW, min_data_per_group=5, min_child_samples=5, verbose=-1, n_jobs=1)

    def export(fitted, _):
        return onnxmltools.convert_lightgbm(fitted, initial_types=INPUTS)

    check(estimator, classes, export, has_missing=True, categorical_feature=[FEATURES - 1])


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_xgboost_with_missing_values(classes):
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor

    def export(fitted, _):
        return onnxmltools.convert_xgboost(fitted, initial_types=INPUTS)

    check(kind(**FEW, n_jobs=1), classes, export, has_missing=True)
