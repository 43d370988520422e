"""`stand_in()` changes a whole process, so each of these runs in its own."""

import subprocess
import sys
import textwrap

import infini.onnxruntime
import numpy as np
import onnx
import onnxruntime  # noqa: F401
from graphs import assert_close, assert_fails, baseline_results

STAND_IN = "import infini.onnxruntime; infini.onnxruntime.stand_in()\n"


def run(code, folder, before=STAND_IN):
    subprocess.run([sys.executable, "-c", before + textwrap.dedent(code)], check=True, cwd=folder)


def test_the_module_paths_that_libraries_import(tmp_path):
    code = """
        import sys
        infini.onnxruntime.stand_in()
        import onnxruntime
        from onnxruntime.capi._pybind_state import GraphOptimizationLevel, get_available_providers
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession, OrtValue
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail, NodeArg, SessionOptions
        assert onnxruntime is infini.onnxruntime and issubclass(Fail, infini.Error)
        assert InferenceSession is onnxruntime.InferenceSession
        assert SessionOptions is onnxruntime.SessionOptions
        assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
    """
    run(code, tmp_path)
    assert_fails(infini.onnxruntime.stand_in, "imported already")


def test_the_installed_tools_write_what_they_would_without_it(g, tmp_path):
    x = g.input("x", ["batch", 64])
    y = g.MatMul(g.Relu(g.Add(g.MatMul(x, g.random(64, 64)), g.random(64))), g.random(64, 8))
    proto = onnx.shape_inference.infer_shapes(g.model(y))
    code = """
        import numpy as np, onnx, onnxruntime
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
        from onnxruntime.transformers import float16

        class Reader(quantization.CalibrationDataReader):
            rows = iter(np.random.default_rng(0).standard_normal((4, 2, 64), np.float32))

            def get_next(self):
                return next(({"x": x} for x in self.rows), None)

        quantization.quant_pre_process("float.onnx", "prepared.onnx")
        quantization.quantize_dynamic("prepared.onnx", "dynamic.onnx")
        quantization.quantize_static("prepared.onnx", "static.onnx", Reader())
        blocks = MatMulNBitsQuantizer(onnx.load("float.onnx"), block_size=32)
        blocks.process()
        blocks.model.save_model_to_file("blocks.onnx")
        half = float16.convert_float_to_float16(onnx.load("float.onnx"), keep_io_types=True)
        onnx.save(half, "half.onnx")
        assert hasattr(onnxruntime.InferenceSession("static.onnx"), "model") == ("infini" in dir())
    """
    for name, before in [("ours", STAND_IN), ("theirs", "")]:
        (tmp_path / name).mkdir()
        onnx.save(proto, tmp_path / name / "float.onnx")
        run(code, tmp_path / name, before)
    inputs = {x: np.clip(g.random(3, 64), -2, 2)}
    for file in ("prepared", "dynamic", "static", "blocks", "half"):
        ours, theirs = (onnx.load(tmp_path / name / f"{file}.onnx") for name in ("ours", "theirs"))
        assert [node.op_type for node in ours.graph.node] == [n.op_type for n in theirs.graph.node]
        # A calibrated scale may differ in its last bit, and a result then by one step of 255.
        tolerance = 2e-2 if file == "static" else 0
        assert_close(baseline_results(ours, inputs), baseline_results(theirs, inputs), tolerance)


def test_an_optimized_file_loads_again(g, tmp_path):
    x = g.input("x", [1, 16, 8, 8])
    proto = g.model(g.Relu(g.Conv(x, g.random(16, 16, 3, 3))))
    options = infini.onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    infini.onnxruntime.InferenceSession(proto.SerializeToString(), options)
    inputs = {x: g.random(1, 16, 8, 8)}
    again = infini.onnxruntime.InferenceSession(options.optimized_model_filepath)
    assert_close(again.run(None, inputs), baseline_results(proto, inputs))


def test_an_optimized_file_needs_no_model_that_infini_runs(g, tmp_path):
    unique = g.Unique(g.input("x", ["n"]), domain="com.microsoft", outputs=3)
    options = infini.onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.add_free_dimension_override_by_name("n", 4)
    session = infini.onnxruntime.InferenceSession(g.model(*unique).SerializeToString(), options)
    (written,) = onnx.load(options.optimized_model_filepath).graph.input
    assert written.type.tensor_type.shape.dim[0].dim_value == 4
    assert_fails(session.get_inputs, "com.microsoft.Unique")
