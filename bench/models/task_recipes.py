"""Models for other tasks than classification, with seeded random weights."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torchvision
from torch import nn

from bench.models.recipes import Recipe, calibrate_batch_norms, torchvision_model


class Detections(nn.Module):
    """A torchvision detector with its post-processing, for one image."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: torch.Tensor) -> Any:
        # Random weights give near ties, whose order may differ, so the boxes are summed.
        (found,) = self.detector([image])
        return found["scores"], found["boxes"].sum(0)


class Segments(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> Any:
        return self.network(image)["out"].softmax(1)


class UNet(nn.Module):
    """A denoiser of the kind in diffusion models: group norms, SiLU and transposed convolutions."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128)) -> None:
        super().__init__()

        def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            conv = nn.Conv2d(inputs, outputs, 3, stride, 1)
            return nn.Sequential(conv, nn.GroupNorm(8, outputs), nn.SiLU())

        self.first = block(3, widths[0])
        self.downs = nn.ModuleList(block(a, b, 2) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, 4, 2, 1) for a, b in pairwise(widths))
        self.merges = nn.ModuleList(block(2 * a, a) for a in widths[:-1])
        self.last = nn.Conv2d(widths[0], 3, 3, padding=1)

    def forward(self, image: torch.Tensor) -> Any:
        levels = [self.first(image)]
        for down in self.downs:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in reversed(list(zip(self.ups, self.merges, strict=True))):
            x = merge(torch.cat([up(x), levels.pop()], 1))
        return self.last(x)


class Tagger(nn.Module):
    """Two bidirectional LSTM layers over embedded tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10000, 128)
        self.layers = nn.LSTM(128, 128, 2, batch_first=True, bidirectional=True)
        self.tags = nn.Linear(256, 32)

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.tags(self.layers(self.embedding(tokens))[0]).log_softmax(-1)


class StreamingDenoiser(nn.Module):
    """One frame of a speech enhancer: small convolutions around GRUs over frequency and time."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        window: dict[str, Any] = {"kernel_size": (1, 5), "stride": (1, 2), "padding": (0, 2)}
        self.encoder = nn.Sequential(
            *(nn.Conv2d(3, width, **window), nn.PReLU()),
            *(nn.Conv2d(width, width, groups=2, **window), nn.PReLU()),
        )
        self.over_frequency = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.over_time = nn.GRU(width, width)
        self.norm = nn.LayerNorm(width)
        self.decoder = nn.Sequential(
            *(nn.ConvTranspose2d(width, width, groups=2, **window), nn.PReLU()),
            *(nn.ConvTranspose2d(width, 2, **window), nn.Tanh()),
        )

    def forward(self, spectrum: torch.Tensor, state: torch.Tensor) -> Any:
        magnitude = (spectrum.square().sum(1, keepdim=True) + 1e-12).sqrt()
        x = self.encoder(torch.cat([spectrum, magnitude], 1))[:, :, 0].transpose(1, 2)
        x = x + self.norm(self.over_frequency(x)[0])
        y, state = self.over_time(x, state)
        mask = self.decoder((x + self.norm(y)).transpose(1, 2).unsqueeze(2))
        return spectrum * mask, state


def ssdlite() -> Recipe:
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=21, score_thresh=0.05, detections_per_img=100
    )
    calibrate_batch_norms(detector.backbone)
    for layer in detector.head.modules():
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    return Recipe(
        Detections(detector).eval(), {"image": torch.rand(3, 320, 320)}, ["scores", "boxes"]
    )


def lraspp() -> Recipe:
    network = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    calibrate_batch_norms(network)
    return on_image(Segments(network), 3, 384)


def style_transfer() -> Recipe:
    def layer(inputs: int, outputs: int, window: int, stride: int = 1) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, padding_mode="reflect")
        return [conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]

    network = nn.Sequential(
        *(*layer(3, 16, 9), *layer(16, 32, 3, 2), *layer(32, 64, 3, 2)),
        *(module for _ in range(4) for module in layer(64, 64, 3)),
        *(nn.Upsample(scale_factor=2), *layer(64, 32, 3)),
        *(nn.Upsample(scale_factor=2), *layer(32, 16, 3)),
        layer(16, 3, 9)[0],
    )
    return on_image(network, 3, 224)


def super_resolution() -> Recipe:
    network = nn.Sequential(
        *(nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()),
        *(nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3)),
    )
    return on_image(network, 1, 224)


def on_image(network: nn.Module, channels: int, size: int) -> Recipe:
    return Recipe(network.eval(), {"image": torch.randn(1, channels, size, size)}, ["result"])


def lstm_tagger() -> Recipe:
    inputs = {"tokens": torch.randint(10000, (1, 64))}
    return Recipe(Tagger().eval(), inputs, ["tags"], {"tokens": {1: "sequence"}})


def streaming_denoiser() -> Recipe:
    inputs = {"spectrum": torch.randn(1, 2, 1, 257), "state": torch.randn(1, 65, 16)}
    return Recipe(StreamingDenoiser().eval(), inputs, ["enhanced", "next_state"])


TASK_SET: dict[str, Callable[[], Recipe]] = {
    "shufflenet_v2": lambda: torchvision_model("shufflenet_v2_x1_0"),
    "ssdlite_with_nms": ssdlite,
    "lraspp": lraspp,
    "unet_denoiser": lambda: on_image(UNet(), 3, 128),
    "style_transfer": style_transfer,
    "super_resolution": super_resolution,
    "lstm_tagger": lstm_tagger,
    "streaming_denoiser": streaming_denoiser,
}
