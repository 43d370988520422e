"""Generates text from language models. The optional packages are imported on first use."""
