"""A linear layer that can lay its weights out once for generation."""

import math
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from reference_models.devices import has_fast_bf16

Precision = Literal["fp32", "bf16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


class Projection(nn.Linear):
    """`nn.Linear`, with a faster copy of its weights between `freeze` and the next training."""

    feeds_softmax = False
    _frozen: "_FrozenWeights | None" = None

    def forward(self, input: Tensor) -> Tensor:
        """[rows, in] to [rows, out], in the frozen precision if there is one."""
        return super().forward(input) if self._frozen is None else self._frozen(input)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._frozen = None
        return super().train(mode)


class Logits(Projection):
    """The output layer."""

    feeds_softmax = True


def freeze(network: nn.Module, precision: Precision) -> None:
    """Ready a network for generation. Only matrix products take the lower precision."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, Projection):
            layer._frozen = _FrozenWeights(layer, DTYPES[precision])


class _FrozenWeights:
    def __init__(self, layer: Projection, dtype: torch.dtype) -> None:
        weight = layer.weight.detach()
        if layer.feeds_softmax and dtype != torch.float32:
            # GPT-2's logits lie near -100, where bf16 has steps of 0.5. A softmax ignores a shift.
            weight = weight - weight.mean(0)
        self.weight = weight.to(dtype)
        self.bias = None if layer.bias is None else layer.bias.detach().to(dtype)
        self.blocked = None
        # With AVX2, MKL is a tenth faster than oneDNN once there are rows enough to pay for laying
        # the weights out at each call. A rule and not a timing, so that results are repeatable.
        is_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
        self.most_blocked_rows = (256 if layer.feeds_softmax else 64) if is_avx2 else math.inf
        onednn_runs_it = dtype == torch.float32 or has_fast_bf16(weight.device)
        if weight.is_cpu and torch.backends.mkldnn.is_available() and onednn_runs_it:
            self.blocked = torch.ops.mkldnn._reorder_linear_weight(self.weight, 64)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.weight.dtype)
        if self.blocked is None or len(rows) > self.most_blocked_rows:
            return functional.linear(rows, self.weight, self.bias)
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self.blocked, self.bias, "none", [], ""
        )
        return product
