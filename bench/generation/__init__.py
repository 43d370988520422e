"""Text generation: prefill, decoding, memory and perplexity."""
