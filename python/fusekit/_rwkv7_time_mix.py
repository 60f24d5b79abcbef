"""RWKV-7's time-mixing block. It is `fusekit.nn.Rwkv7TimeMix`."""

import math

import torch
from torch import Tensor, nn

from . import functional
from ._inspect import linear_obstacle


class Rwkv7State:
    """What a block remembers of N sequences. None stands for zeros."""

    # This is no dataclass, because FSDP would hand the block a copy of one.
    def __init__(self, previous: Tensor | None = None, wkv: Tensor | None = None) -> None:
        self.previous = previous  # [N, C], the last input
        self.wkv = wkv  # fp32 [N, H, D, D], key by value


def _project(layer: nn.Linear, x: Tensor) -> Tensor:
    y: Tensor = layer(x) if linear_obstacle(layer) else functional.linear(x, layer.weight, layer.bias)
    return y


def _times(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(x, matrix.t(), None if bias is None else bias.flatten())


def _last_tokens(x: Tensor, previous: Tensor | None, cu_seqlens: Tensor | None) -> Tensor:
    """A copy of each sequence's last token. A packed sequence without tokens keeps its row of `previous`."""
    if cu_seqlens is None:
        return x[:, -1].clone()
    is_empty = (cu_seqlens[1:] == cu_seqlens[:-1])[:, None]
    last = x[0].index_select(0, (cu_seqlens[1:] - 1).clamp(0, x.shape[1] - 1))
    return torch.where(is_empty, 0 if previous is None else previous, last)


class Rwkv7TimeMix(nn.Module):
    """Block number `layer`, from 0, of a model's `layers`.

    The parameters have the names and shapes of an official checkpoint's `blocks.N.att`. The ranks are the second
    dimensions of its `w1`, `a1`, `v1` and `g1`, and default to the usual ones for the width.
    """

    def __init__(
        self,
        width: int,
        layer: int,
        layers: int,
        *,
        head_size: int = 64,
        decay_rank: int | None = None,
        rate_rank: int | None = None,
        value_rank: int | None = None,
        gate_rank: int | None = None,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if head_size <= 0 or width <= 0 or width % head_size:
            raise ValueError(f"width must be a positive multiple of head_size, {head_size}, got {width}")
        if not 0 <= layer < layers:
            raise ValueError(f"layer must be in [0, {layers}), got {layer}")
        self.width, self.layer, self.layers, self.head_size = width, layer, layers, head_size

        def empty(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        def low_rank(rank: int | None, factor: float) -> tuple[nn.Parameter, nn.Parameter]:
            rank = 32 * max(1, round(factor * math.sqrt(width) / 32)) if rank is None else rank
            return empty(width, rank), empty(rank, width)

        self.x_r, self.x_w, self.x_k, self.x_v, self.x_a, self.x_g = (empty(1, 1, width) for _ in range(6))
        (self.w1, self.w2), self.w0 = low_rank(decay_rank, 2.5), empty(1, 1, width)
        (self.a1, self.a2), self.a0 = low_rank(rate_rank, 2.5), empty(1, 1, width)
        (self.v1, self.v2), self.v0 = low_rank(value_rank, 1.7), empty(1, 1, width)  # layer 0 does not use these
        self.g1, self.g2 = low_rank(gate_rank, 5)
        self.k_k, self.k_a, self.r_k = empty(1, 1, width), empty(1, 1, width), empty(width // head_size, head_size)
        self.receptance, self.key, self.value, self.output = (
            nn.Linear(width, width, False, device, dtype) for _ in range(4)
        )
        self.ln_x = nn.GroupNorm(width // head_size, width, 64e-5, device=device, dtype=dtype)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """The official block's initial values, which depend on the channel and on the block's depth."""
        channel = torch.arange(self.width, dtype=torch.float64)
        across = channel / max(self.width - 1, 1)
        in_head = 2 * (channel % self.head_size) / max(self.head_size - 1, 1) - 1
        signed_square = in_head * in_head.abs()
        depth, remaining = self.layer / max(self.layers - 1, 1), 1 - self.layer / self.layers

        for mix, power in zip(self._mixes(), (0.2, 0.9, 0.7, 0.7, 0.9, 0.2), strict=True):
            mix.copy_(1 - (channel / self.width) ** (power * remaining))
        self.w0.copy_(6 * across ** (1 + depth**0.3) - 5.5 + 2.5 * signed_square)
        self.a0.copy_(0.4 * across - 0.39 + 0.3 * signed_square)
        self.v0.copy_(0.93 - 0.4 * across)
        self.k_k.copy_(0.76 - 0.1 * across)
        self.k_a.fill_(1.02)
        self.r_k.fill_(-0.04)
        for down, up in ((self.w1, self.w2), (self.a1, self.a2), (self.v1, self.v2), (self.g1, self.g2)):
            down.zero_()
            gain = 0.1 * math.sqrt(max(len(up) / self.width, 1))
            up.copy_(nn.init.orthogonal_(torch.empty(up.shape, dtype=torch.float32), gain))
        bound = 0.5 / math.sqrt(self.width)
        self.receptance.weight.uniform_(-bound, bound)
        self.key.weight.uniform_(-bound / 10, bound / 10)
        self.value.weight.uniform_(-bound, bound)
        self.output.weight.zero_()
        self.ln_x.reset_parameters()

    def _mixes(self) -> list[Tensor]:
        return [self.x_r, self.x_w, self.x_k, self.x_v, self.x_a, self.x_g]

    def forward(
        self,
        x: Tensor,
        first_value: Tensor | None = None,
        *,
        state: Rwkv7State | None = None,
        cu_seqlens: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """`x` is `[B, T, C]`. Returns the output and layer 0's value, which every later layer takes as `first_value`.

        With a `state`, the sequences continue from it, and it then moves on to their ends.
        """
        previous, first_state = (None, None) if state is None else (state.previous, state.wkv)
        xr, xw, xk, xv, xa, xg = functional.token_mix(x, self._mixes(), previous=previous, cu_seqlens=cu_seqlens)
        r, k, v = _project(self.receptance, xr), _project(self.key, xk), _project(self.value, xv)
        w = _times(_times(xw, self.w1).tanh(), self.w2, self.w0).sigmoid() * -math.exp(-0.5)
        a = _times(_times(xa, self.a1), self.a2, self.a0).sigmoid()
        g = _times(_times(xg, self.g1).sigmoid(), self.g2)
        if self.layer == 0:
            first_value = v
        elif first_value is None:
            raise ValueError(f"layer {self.layer} needs first_value, the second result of layer 0")
        else:
            v = v.lerp(first_value, _times(_times(xv, self.v1), self.v2, self.v0).sigmoid())

        r, w, k, v, a, g = (torch.unflatten(tokens, -1, self.r_k.shape) for tokens in (r, w, k, v, a, g))
        parameters = self.k_k.flatten(), self.k_a.flatten(), self.r_k, self.ln_x.weight, self.ln_x.bias
        y, last_state = functional.rwkv7_mix(
            r, w, k, v, a, g, *parameters, state=first_state, cu_seqlens=cu_seqlens, eps=self.ln_x.eps
        )
        if state is not None:
            state.wkv = last_state
            state.previous = _last_tokens(x, previous, cu_seqlens) if x.shape[1] > 0 else previous
        return _project(self.output, y.flatten(2)), first_value

    def extra_repr(self) -> str:
        return f"width={self.width}, layer={self.layer}, layers={self.layers}, head_size={self.head_size}"
