"""The benchmark set: how to build each model in PyTorch, and an input for it.

Weights are seeded and random, except for the models in PRETRAINED. Nothing here is needed to use
Infini.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import timm
import torch
import torchvision
import transformers

TOKENS = 128


@dataclass
class Recipe:
    """A module with everything that an exporter asks for."""

    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    output_names: list[str]
    dynamic_axes: dict[str, dict[int, str]] = field(default_factory=dict)


class LastHiddenState(torch.nn.Module):
    """Calls a transformers encoder with positional inputs and returns one tensor."""

    def __init__(self, encoder: torch.nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.encoder = encoder
        self.input_names = input_names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.encoder(**dict(zip(self.input_names, inputs, strict=True))).last_hidden_state


class DecodeStep(torch.nn.Module):
    """One step of a decoder, with the KV cache as plain inputs and outputs."""

    def __init__(self, decoder: torch.nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, attention_mask, position_ids, *past = inputs
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.decoder(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
        )
        present = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
        return (result.logits, *present)


def calibrate_batch_norms(module: torch.nn.Module) -> None:
    """Sets running statistics from random images, so activations neither vanish nor explode."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.0, 0.2)
    with torch.no_grad():
        module.train()(torch.randn(8, 3, 224, 224))


def image_classifier(module: torch.nn.Module) -> Recipe:
    return Recipe(module.eval(), {"image": torch.randn(1, 3, 224, 224)}, ["logits"])


def torchvision_model(name: str, **options: Any) -> Recipe:
    module = torchvision.models.get_model(name, weights=None, **options)
    calibrate_batch_norms(module)
    return image_classifier(module)


def with_batch(recipe: Recipe, batch: int) -> Recipe:
    return Recipe(recipe.module, {"image": torch.randn(batch, 3, 224, 224)}, recipe.output_names)


def bert(**sizes: int) -> Recipe:
    encoder = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)
    inputs = {
        "input_ids": torch.randint(1000, 20000, (1, TOKENS)),
        "attention_mask": torch.ones(1, TOKENS, dtype=torch.int64),
        "token_type_ids": torch.zeros(1, TOKENS, dtype=torch.int64),
    }
    axes = {name: {0: "batch", 1: "sequence"} for name in inputs}
    return Recipe(LastHiddenState(encoder, list(inputs)).eval(), inputs, ["hidden"], axes)


def whisper_tiny_encoder() -> Recipe:
    config = transformers.WhisperConfig(
        d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536
    )
    encoder = transformers.WhisperModel(config).encoder
    inputs = {"input_features": torch.randn(1, 80, 3000)}
    return Recipe(LastHiddenState(encoder, list(inputs)).eval(), inputs, ["hidden"])


def smollm2_step() -> Recipe:
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    inputs = {
        "input_ids": torch.randint(1000, 20000, (1, 1)),
        "attention_mask": torch.ones(1, TOKENS + 1, dtype=torch.int64),
        "position_ids": torch.tensor([[TOKENS]]),
    }
    axes = {"attention_mask": {1: "total"}}
    output_names = ["logits"]
    for layer in range(config.num_hidden_layers):
        for kind in ("key", "value"):
            inputs[f"past_key_values.{layer}.{kind}"] = torch.randn(1, 3, TOKENS, 64)
            axes[f"past_key_values.{layer}.{kind}"] = {2: "past"}
            output_names.append(f"present.{layer}.{kind}")
    decoder = DecodeStep(transformers.LlamaForCausalLM(config))
    return Recipe(decoder.eval(), inputs, output_names, axes)


BENCHMARK_SET: dict[str, Callable[[], Recipe]] = {
    "resnet18": lambda: torchvision_model("resnet18"),
    "resnet50": lambda: torchvision_model("resnet50"),
    "densenet121": lambda: torchvision_model("densenet121"),
    "googlenet": lambda: torchvision_model("googlenet", aux_logits=False, init_weights=False),
    "mobilenet_v2": lambda: torchvision_model("mobilenet_v2"),
    "efficientnet_b0": lambda: torchvision_model("efficientnet_b0"),
    "vit_b16": lambda: image_classifier(timm.create_model("vit_base_patch16_224")),
    "minilm_l6": lambda: bert(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    ),
    "bert_base": bert,
    "whisper_tiny_encoder": whisper_tiny_encoder,
    "smollm2_step": smollm2_step,
}

# Timed on request, to show that the gains are not those of the set above alone.
FURTHER_SET: dict[str, Callable[[], Recipe]] = {
    "convnext_tiny": lambda: image_classifier(
        timm.create_model("convnext_tiny", ls_init_value=0.5)
    ),
    "swin_tiny": lambda: image_classifier(timm.create_model("swin_tiny_patch4_window7_224")),
    "regnet_y_800mf": lambda: torchvision_model("regnet_y_800mf"),
    "mobilenet_v3_large": lambda: torchvision_model("mobilenet_v3_large"),
    "resnet50_batch8": lambda: with_batch(torchvision_model("resnet50"), 8),
}

PRETRAINED: dict[str, Callable[[], Recipe]] = {
    "resnet50_a1_in1k": lambda: image_classifier(
        timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)
    ),
}
