"""Language models from safetensors and GGUF, and the server, against llama.cpp."""
