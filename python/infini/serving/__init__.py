"""The parts of `infini serve`: OpenAI's HTTP API over a language model or an encoder.

Its modules need the `serve` extra.
"""
