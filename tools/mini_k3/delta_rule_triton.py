"""KDA's recurrence and its gradient for the GPU. One program walks along one head of one row."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import FunctionCtx

CONFIGS = [
    triton.Config({"stages": stages}, num_warps=warps) for warps in (1, 2, 4) for stages in (1, 4)
]


@triton.autotune(CONFIGS, key=["time"])
@triton.jit
def _forward(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    decay_ptr: tl.tensor,
    beta_ptr: tl.tensor,
    out_ptr: tl.tensor,
    states_ptr: tl.tensor,
    residuals_ptr: tl.tensor,
    time: tl.constexpr,
    heads: tl.constexpr,
    dim: tl.constexpr,
    stages: tl.constexpr,
) -> None:
    first = (tl.program_id(0) * time * heads + tl.program_id(1)).to(tl.int64)
    rows, cols = tl.arange(0, dim)[:, None], tl.arange(0, dim)[None, :]
    state = tl.zeros((dim, dim), tl.float32)
    for t in tl.range(time, num_stages=stages):
        at = first + t * heads
        keys, values = at * dim + rows, at * dim + cols
        q, k, v = tl.load(q_ptr + keys), tl.load(k_ptr + keys), tl.load(v_ptr + values)
        decay, beta = tl.load(decay_ptr + keys), tl.load(beta_ptr + at)
        tl.store(states_ptr + keys * dim + cols, state)
        state *= decay
        residual = v - tl.sum(k * state, 0, keep_dims=True)
        state += k * (beta * residual)
        tl.store(residuals_ptr + values, residual)
        tl.store(out_ptr + values, tl.sum(q * state, 0, keep_dims=True))


@triton.autotune(CONFIGS, key=["time"])
@triton.jit
def _backward(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    decay_ptr: tl.tensor,
    beta_ptr: tl.tensor,
    states_ptr: tl.tensor,
    residuals_ptr: tl.tensor,
    d_out_ptr: tl.tensor,
    d_q_ptr: tl.tensor,
    d_k_ptr: tl.tensor,
    d_v_ptr: tl.tensor,
    d_decay_ptr: tl.tensor,
    d_beta_ptr: tl.tensor,
    time: tl.constexpr,
    heads: tl.constexpr,
    dim: tl.constexpr,
    stages: tl.constexpr,
) -> None:
    last = ((tl.program_id(0) * time + time - 1) * heads + tl.program_id(1)).to(tl.int64)
    rows, cols = tl.arange(0, dim)[:, None], tl.arange(0, dim)[None, :]
    d_state = tl.zeros((dim, dim), tl.float32)
    for t in tl.range(time, num_stages=stages):
        at = last - t * heads
        keys, values = at * dim + rows, at * dim + cols
        q, k = tl.load(q_ptr + keys), tl.load(k_ptr + keys)
        decay, beta = tl.load(decay_ptr + keys), tl.load(beta_ptr + at)
        residual, d_out = tl.load(residuals_ptr + values), tl.load(d_out_ptr + values)
        before = tl.load(states_ptr + keys * dim + cols)
        decayed, error = before * decay, beta * residual
        d_state += q * d_out
        d_error = tl.sum(k * d_state, 0, keep_dims=True)
        d_v = beta * d_error
        tl.store(d_q_ptr + keys, tl.sum((decayed + k * error) * d_out, 1, keep_dims=True))
        tl.store(d_k_ptr + keys, tl.sum(d_state * error - decayed * d_v, 1, keep_dims=True))
        tl.store(d_v_ptr + values, d_v)
        tl.store(d_beta_ptr + at, tl.sum(d_error * residual))
        d_state -= k * d_v
        tl.store(d_decay_ptr + keys, tl.sum(d_state * before, 1, keep_dims=True))
        d_state *= decay


class DeltaRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, *inputs: Tensor) -> Tensor:
        q, k, v, decay, beta = (x.contiguous() for x in inputs)
        batch, time, heads, d = q.shape
        out, residuals = torch.empty_like(v), torch.empty_like(v)
        states = q.new_empty(*q.shape, d)
        _forward[batch, heads](q, k, v, decay, beta, out, states, residuals, time, heads, d)
        ctx.save_for_backward(q, k, decay, beta, states, residuals)
        return out

    @staticmethod
    def backward(ctx: FunctionCtx, *d_out: Tensor) -> tuple[Tensor, ...]:
        q, k, decay, beta, states, residuals = ctx.saved_tensors
        batch, time, heads, d = q.shape
        grads = tuple(torch.empty_like(x) for x in (q, k, residuals, decay, beta))
        _backward[batch, heads](
            q, k, decay, beta, states, residuals, d_out[0].contiguous(), *grads, time, heads, d
        )
        return grads
