"""Reads the files that hold a checkpoint's weights: safetensors and GGUF."""
