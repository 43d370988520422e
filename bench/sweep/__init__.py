"""Every ONNX operator that computes, alone in a model, against ONNX Runtime."""
