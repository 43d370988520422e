import numpy as np


def windows(x, window, fill, strides=None, dilations=None, pads=None):
    """[batch, channels, ...] as [batch, channels, positions..., window...]."""
    rank = len(window)
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    padded = np.pad(x, widths, constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, 2 + rank)))
    return every[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]
