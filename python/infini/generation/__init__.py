"""The parts of `infini.generate`: checkpoints, tokenizer, decoder, sampling and streaming.

The stable API is `infini.generate` and `infini.load_text_model`. The packages of the `generate`
extra are imported on first use.
"""
