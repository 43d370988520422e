"""Times tree ensembles from scikit-learn, LightGBM and XGBoost against ONNX Runtime."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from infini import _baseline, _timing
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from bench.harness.engines import in_infini, in_onnxruntime
from bench.harness.report import machine_and_version, print_header, print_row

FEATURES = 30
#: Rows and threads.
SETTINGS = [(1, 1), (1000, 1), (1000, 2)]


def models(x: NDArray[np.float32], y: NDArray[Any]) -> Iterator[tuple[str, onnx.ModelProto]]:
    """Their scores are tensors, since building ZipMap's dicts would take much of the time."""
    types = [("x", FloatTensorType([None, FEATURES]))]
    forest = RandomForestClassifier(100, random_state=0).fit(x, y)
    yield (
        "Random forest, 100 full trees, 3 classes",
        skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}),
    )
    leafwise = lightgbm.LGBMClassifier(n_estimators=100, verbose=-1).fit(x, y)
    yield (
        "LightGBM, 300 trees of 31 leaves, 3 classes",
        onnxmltools.convert_lightgbm(leafwise, initial_types=types, zipmap=False),
    )
    depthwise = xgboost.XGBRegressor(n_estimators=500, max_depth=6).fit(x, y)
    yield (
        "XGBoost, 500 trees of depth 6",
        onnxmltools.convert_xgboost(depthwise, initial_types=types),
    )


def cycling(run: Callable[[Any], Any], name: str, batches: list[Any]) -> _baseline.Engine:
    """Other rows in each run, or the processor would learn their paths."""
    turn = 0

    def engine() -> Any:
        nonlocal turn
        turn += 1
        return run({name: batches[turn % len(batches)]})

    return engine


def main() -> None:
    x, y = make_classification(20000, FEATURES, n_informative=20, n_classes=3, random_state=0)
    x = x.astype(np.float32)
    print(f"{machine_and_version()}\n")
    titles = [(f"{rows} row(s), {threads} thread(s), ms", "Ratio") for rows, threads in SETTINGS]
    print_header(["Model"], [title for pair in titles for title in pair])
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "trees.onnx")
        for name, proto in models(x[:10000], y[:10000]):
            onnx.save(proto, path)
            cells = [name]
            for rows, threads in SETTINGS:
                over_rows = partial(
                    cycling,
                    name=proto.graph.input[0].name,
                    batches=np.split(x[10000:], 10000 // rows),
                )
                both = [over_rows(load(path, threads)) for load in (in_infini, in_onnxruntime)]
                _baseline.require_agreement(both[0]()[-1:], both[1]()[-1:], 1e-4)
                ours, theirs = _timing.time_calls(both, _timing.Method(5))
                ratio = _timing.median_ratio(theirs, ours)
                cells += [f"{statistics.median(ours) * 1e3:.3f}", f"{ratio:.2f}"]
            print_row(cells)


if __name__ == "__main__":
    main()
