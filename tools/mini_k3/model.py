"""A trainable Kimi K3 text model at the miniature's sizes. Parameters carry K3's tensor names.

Several documents are packed into each row; `position` counts from 0 within each of them.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tools.mini_k3.sizes import (
    CONV_TAPS,
    DENSE_WIDTH,
    EXPERT_LATENT,
    EXPERT_WIDTH,
    EXPERTS,
    GATE_BOUND,
    HEAD_DIM,
    HEADS,
    KV_RANK,
    LAYERS,
    MLA_LAYERS,
    Q_RANK,
    RESIDUAL_BLOCK,
    SHARED_EXPERTS,
    TOP_K,
    VOCAB,
    WIDTH,
)
from tools.reference.storage import MXFP4_GROUP

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def fused(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compiles a function into fused kernels, if there is a GPU."""
    return torch.compile(function, dynamic=False) if torch.cuda.is_available() else function


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=gain / inputs**0.5)
    return layer


def situ(gate: Tensor, up: Tensor) -> Tensor:
    g, u = gate.float(), up.float()
    return (4 * torch.tanh(g / 4) * torch.sigmoid(g) * 25 * torch.tanh(u / 25)).to(gate.dtype)


def mxfp4(weight: Tensor) -> tuple[Tensor, Tensor]:
    """FP4 values [..., groups, 32] and their power-of-two scales [..., groups, 1]."""
    groups = weight.unflatten(-1, (-1, MXFP4_GROUP))
    largest = groups.abs().amax(-1, keepdim=True).clamp_min(1e-12)
    scale = torch.exp2(torch.ceil(torch.log2(largest / 7)))
    x = (groups / scale).clamp(-6, 6)
    step = torch.where(x.abs() < 2, 0.5, torch.where(x.abs() < 4, 1.0, 2.0))
    return torch.round(x / step) * step, scale


def quantized(weight: Tensor) -> Tensor:
    """The weight as it will be stored, with the gradient passed straight through."""
    values, scale = mxfp4(weight.detach())
    return (values * scale).flatten(-2) + (weight - weight.detach())


def delta_rule(q: Tensor, k: Tensor, v: Tensor, decay: Tensor, beta: Tensor) -> Tensor:
    """KDA's recurrence over float32 [batch, time, heads, d]. A decay of zero wipes the state."""
    if q.is_cuda:
        from tools.mini_k3.delta_rule_triton import DeltaRule  # Triton needs a GPU

        return DeltaRule.apply(q, k, v, decay, beta)
    state, outputs = q.new_zeros(len(q), HEADS, HEAD_DIM, HEAD_DIM), []
    for t in range(q.shape[1]):
        state = state * decay[:, t, :, :, None]
        error = beta[:, t, :, None] * (v[:, t] - (k[:, t, :, :, None] * state).sum(-2))
        state = state + k[:, t, :, :, None] * error[:, :, None]
        outputs.append((q[:, t, :, :, None] * state).sum(-2))
    return torch.stack(outputs, 1)


class Norm(nn.Module):
    def __init__(self, width: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        return self.weight * x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps)


@fused
def mix(sources: list[Tensor], key_norm: Norm, query: nn.Linear, out_norm: Norm) -> Tensor:
    """Attention residuals: a softmax-weighted blend of the sources, then the sublayer's norm."""
    scores = [(key_norm(source) * query.weight[0]).sum(-1, keepdim=True) for source in sources]
    weights = torch.stack(scores).softmax(0)
    return out_norm(sum(w * s for w, s in zip(weights, sources, strict=True)))


class ShortConv(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            0.3 * torch.randn(width, 1, CONV_TAPS) + torch.eye(CONV_TAPS)[-1] * 0.7
        )

    def forward(self, y: Tensor, position: Tensor) -> Tensor:
        padded, time = F.pad(y, (0, 0, CONV_TAPS - 1, 0)).float(), y.shape[1]
        taps = (
            padded[:, j : j + time] * (position[..., None] >= CONV_TAPS - 1 - j)
            for j in range(CONV_TAPS)
        )
        convolved = sum(tap * self.weight[:, 0, j] for j, tap in enumerate(taps))
        return F.silu(convolved).unflatten(-1, (HEADS, -1))


class KDA(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inner = HEADS * HEAD_DIM
        self.q_proj, self.k_proj, self.v_proj, self.g_proj = (
            linear(WIDTH, inner) for _ in range(4)
        )
        self.q_conv1d, self.k_conv1d, self.v_conv1d = (ShortConv(inner) for _ in range(3))
        self.f_a_proj, self.f_b_proj = linear(WIDTH, HEAD_DIM), linear(HEAD_DIM, inner, 0.3)
        self.b_proj = linear(WIDTH, HEADS)
        self.o_norm, self.o_proj = Norm(HEAD_DIM), linear(inner, WIDTH, 0.5)
        self.A_log = nn.Parameter(torch.linspace(-0.2, 0.4, HEADS))
        self.dt_bias = nn.Parameter(torch.empty(inner).uniform_(-7, -1))

    def forward(self, x: Tensor, position: Tensor, _mask: Tensor) -> Tensor:
        return self._output(x, delta_rule(*self._inputs(x, position)))

    @fused
    def _inputs(self, x: Tensor, position: Tensor) -> tuple[Tensor, ...]:
        q, k = self.q_conv1d(self.q_proj(x), position), self.k_conv1d(self.k_proj(x), position)
        q, k = (y * torch.rsqrt(y.square().sum(-1, keepdim=True) + 1e-6) for y in (q, k))
        s = (self.f_b_proj(self.f_a_proj(x)) + self.dt_bias).unflatten(-1, (HEADS, -1))
        decay = torch.exp(GATE_BOUND * torch.sigmoid(self.A_log.exp()[:, None] * s))
        decay = decay * (position > 0)[..., None, None]  # a new document starts from nothing
        v, beta = self.v_conv1d(self.v_proj(x), position), self.b_proj(x).float().sigmoid()
        return q / HEAD_DIM**0.5, k, v, decay, beta

    @fused
    def _output(self, x: Tensor, o: Tensor) -> Tensor:
        return self.o_proj(self.o_norm(o).flatten(-2) * self.g_proj(x).sigmoid())


class MLA(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inner = HEADS * HEAD_DIM
        self.q_a_proj, self.q_a_layernorm = linear(WIDTH, Q_RANK), Norm(Q_RANK, 1e-6)
        self.kv_a_proj_with_mqa = linear(WIDTH, KV_RANK + HEAD_DIM)
        self.kv_a_layernorm = Norm(KV_RANK, 1e-6)
        self.q_b_proj, self.kv_b_proj = linear(Q_RANK, 2 * inner), linear(KV_RANK, 2 * inner)
        self.g_proj, self.o_proj = linear(WIDTH, inner), linear(inner, WIDTH, 0.5)

    @fused
    def forward(self, x: Tensor, _position: Tensor, mask: Tensor) -> Tensor:
        q = self.q_b_proj(self.q_a_layernorm(self.q_a_proj(x))).unflatten(-1, (HEADS, -1))
        latent, shared_key = self.kv_a_proj_with_mqa(x).split([KV_RANK, HEAD_DIM], -1)
        k, v = self.kv_b_proj(self.kv_a_layernorm(latent)).unflatten(-1, (HEADS, -1)).chunk(2, -1)
        k = torch.cat([k, shared_key[:, :, None].expand_as(k)], -1)
        v = F.pad(v, (0, HEAD_DIM))  # fast attention kernels want values as wide as keys
        o = F.scaled_dot_product_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask
        )
        return self.o_proj(o[..., :HEAD_DIM].transpose(1, 2).flatten(-2) * self.g_proj(x).sigmoid())


class MLP(nn.Module):
    def __init__(self, inner: int) -> None:
        super().__init__()
        self.gate_proj, self.up_proj = linear(WIDTH, inner), linear(WIDTH, inner)
        self.down_proj = linear(inner, WIDTH, 0.5)

    @fused
    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(situ(self.gate_proj(x), self.up_proj(x)))


class Router(nn.Module):
    e_score_correction_bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(EXPERTS, WIDTH) / WIDTH**0.5)
        self.register_buffer("e_score_correction_bias", torch.zeros(EXPERTS))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each expert's weight (zero unless chosen), and whether it was chosen."""
        with torch.autocast(x.device.type, enabled=False):
            scores = F.linear(x, self.weight).sigmoid()
        biased = scores.detach() + self.e_score_correction_bias
        chosen = biased >= biased.sort(-1).values[..., -TOP_K, None]
        return scores * chosen / ((scores * chosen).sum(-1, keepdim=True) + 1e-20), chosen


class MoE(nn.Module):
    """At this size it is fastest to run every expert and weight the unchosen ones by zero."""

    def __init__(self) -> None:
        super().__init__()
        self.gate, self.shared_experts = Router(), MLP(SHARED_EXPERTS * EXPERT_WIDTH)
        self.routed_expert_down_proj = linear(WIDTH, EXPERT_LATENT)
        self.routed_expert_norm = Norm(EXPERT_LATENT)
        self.routed_expert_up_proj = linear(EXPERT_LATENT, WIDTH, 0.3)
        self.w1 = self._matrices(EXPERT_WIDTH, EXPERT_LATENT)
        self.w3 = self._matrices(EXPERT_WIDTH, EXPERT_LATENT)
        self.w2 = self._matrices(EXPERT_LATENT, EXPERT_WIDTH)

    @staticmethod
    def _matrices(rows: int, columns: int) -> nn.Parameter:
        return nn.Parameter(torch.randn(EXPERTS, rows, columns) / EXPERT_LATENT**0.5)

    @fused
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        weights, chosen = self.gate(x)
        z = self.routed_expert_down_proj(x)
        hidden = situ(*(F.linear(z, quantized(w).flatten(0, 1)) for w in (self.w1, self.w3)))
        hidden = (hidden.unflatten(-1, (EXPERTS, -1)) * weights[..., None]).flatten(-2)
        y = hidden @ quantized(self.w2).mT.flatten(0, 1)
        routed = self.routed_expert_up_proj(self.routed_expert_norm(y))
        return routed + self.shared_experts(x), chosen


class Layer(nn.Module):
    def __init__(self, index: int) -> None:
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = Norm(WIDTH), Norm(WIDTH)
        self.self_attention_res_norm = Norm(WIDTH)
        self.self_attention_res_proj = linear(WIDTH, 1, 0.01)
        self.mlp_res_norm, self.mlp_res_proj = Norm(WIDTH), linear(WIDTH, 1, 0.01)
        self.self_attn = MLA() if index in MLA_LAYERS else KDA()
        if index == 0:
            self.mlp = MLP(DENSE_WIDTH)
        else:
            self.block_sparse_moe = MoE()


class MiniK3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens, self.lm_head = nn.Embedding(VOCAB, WIDTH), linear(WIDTH, VOCAB, 0.3)
        self.layers = nn.ModuleList(Layer(i) for i in range(LAYERS))
        self.output_attn_res_norm, self.output_attn_res_proj = Norm(WIDTH), linear(WIDTH, 1, 0.01)
        self.norm = Norm(WIDTH)

    def forward(self, ids: Tensor, position: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The input of `lm_head`, each MoE layer's chosen experts and each layer's running sum."""
        steps = torch.arange(ids.shape[1], device=ids.device)
        back = steps[:, None] - steps
        mask = ((back >= 0) & (back <= position[..., None]))[:, None]
        saved: list[Tensor] = []
        p, routes, sums = self.embed_tokens(ids), [], []
        for i, layer in enumerate(self.layers):
            x = mix(
                [*saved, p],
                layer.self_attention_res_norm,
                layer.self_attention_res_proj,
                layer.input_layernorm,
            )
            y = layer.self_attn(x, position, mask)
            if i % RESIDUAL_BLOCK == 0:
                saved.append(p)
                p = y.float()
            else:
                p = p + y
            x = mix(
                [*saved, p], layer.mlp_res_norm, layer.mlp_res_proj, layer.post_attention_layernorm
            )
            if i == 0:
                y = layer.mlp(x)
            else:
                y, chosen = layer.block_sparse_moe(x)
                routes.append(chosen)
            p = p + y
            sums.append(p)
        x = mix([*saved, p], self.output_attn_res_norm, self.output_attn_res_proj, self.norm)
        return x, routes, sums
