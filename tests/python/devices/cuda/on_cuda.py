"""What the checks of the CUDA module share."""

import infini


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def load(proto, **options):
    return infini.load(proto, "cuda", fallback=False, **options)


def kernels(model, inputs):
    return {step.kernel for step in model.steps(inputs)} - {"transfer", "in place"}
