"""The benchmark of text generation. Its programs need bench/ on the module path."""
