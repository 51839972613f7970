"""Seeded random tensors with the names, types and shapes that a config calls for.

They are scaled so that every part of the model moves the logits, and a mistake anywhere shows.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tools.reference.config import Config, IndexerConfig
from tools.reference.storage import (
    MXFP4_GROUP,
    MXFP4_MAGNITUDES,
    MXFP4_SCALE_BIAS,
    Floats,
    Stored,
    to_bf16,
)

LOGIT_SPREAD = 2.7
MXFP4_RMS = math.sqrt(np.mean(MXFP4_MAGNITUDES**2))


@dataclass(frozen=True)
class _Module:
    """Adds tensors whose names start with a prefix."""

    config: Config
    rng: np.random.Generator
    tensors: dict[str, Stored]
    prefix: str

    def __truediv__(self, module: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{module}.")

    def add(self, name: str, values: Floats, *, f32: bool = False) -> None:
        self.tensors[self.prefix + name] = values.astype(np.float32) if f32 else to_bf16(values)

    def matrix(self, name: str, rows: int, columns: int, gain: float = 1) -> None:
        self.add(f"{name}.weight", self.rng.normal(0, gain / math.sqrt(columns), (rows, columns)))

    def norm(self, name: str, width: int, *, f32: bool = False) -> None:
        self.add(f"{name}.weight", self.rng.uniform(0.5, 1.5, width), f32=f32)

    def expert_matrix(self, name: str, rows: int, columns: int) -> None:
        if not self.config.moe.mxfp4:
            self.matrix(name, rows, columns)
            return
        usual = MXFP4_SCALE_BIAS - round(math.log2(MXFP4_RMS * math.sqrt(columns)))
        packed = self.rng.integers(256, size=(rows, columns // 2))
        scale = usual + self.rng.integers(-2, 2, (rows, columns // MXFP4_GROUP))
        self.tensors[f"{self.prefix}{name}.weight_packed"] = packed.astype(np.uint8)
        self.tensors[f"{self.prefix}{name}.weight_scale"] = scale.astype(np.uint8)


def _add_mix(m: _Module, name: str) -> None:
    if m.config.residual_block:
        m.norm(f"{name}_norm", m.config.width)
        m.matrix(f"{name}_proj", 1, m.config.width)


def _add_kda(m: _Module) -> None:
    kda, width, nested = m.config.kda, m.config.width, m.config.nested
    inner = kda.heads * kda.head_dim
    for part in "qkv":
        m.matrix(f"{part}_proj", inner, width)
        taps = m.rng.normal(0, 1 / math.sqrt(kda.conv_taps), (inner, 1, kda.conv_taps))
        m.add(f"{part}_conv1d.weight", taps, f32=nested)
    m.matrix("f_a_proj", kda.head_dim, width)
    m.matrix("f_b_proj", inner, kda.head_dim)
    # Some channels forget at once, and others remember for hundreds of tokens.
    m.add("dt_bias", m.rng.uniform(-7, 1, inner), f32=True)
    log_rates = m.rng.uniform(-0.7, 0.7, kda.heads)
    if nested:
        m.add("A_log", np.pad(log_rates, (0, max(kda.head_dim - kda.heads, 0))), f32=True)
    else:
        m.add("A_log", log_rates.reshape(1, 1, -1, 1), f32=True)
    m.matrix("b_proj", kda.heads, width)
    if kda.full_rank_gate:
        m.matrix("g_proj", inner, width)
    else:
        m.matrix("g_a_proj", kda.head_dim, width)
        m.matrix("g_b_proj", inner, kda.head_dim)
    m.norm("o_norm", kda.head_dim, f32=nested)
    m.matrix("o_proj", width, inner)


def _add_indexer(m: _Module, indexer: IndexerConfig, query_rank: int) -> None:
    m.matrix("wq_b", indexer.heads * indexer.head_dim, query_rank)
    m.matrix("weights_proj", indexer.heads, m.config.width)
    m.matrix("wk", indexer.head_dim, m.config.width, gain=0.05)
    m.norm("k_norm", indexer.head_dim)
    m.add("k_norm.bias", m.rng.normal(0, 0.2, indexer.head_dim))


def _add_mla(m: _Module) -> None:
    mla, width = m.config.mla, m.config.width
    queries = mla.heads * (mla.own_key_dim + mla.shared_key_dim)
    # Large queries sharpen the softmax, and small inputs to the norms expose their epsilon.
    if mla.query_rank is None:
        m.matrix("q_proj", queries, width, gain=2)
    else:
        m.matrix("q_a_proj", mla.query_rank, width, gain=0.02)
        m.norm("q_a_layernorm", mla.query_rank)
        m.matrix("q_b_proj", queries, mla.query_rank, gain=2)
        if mla.indexer:
            _add_indexer(m / "indexer", mla.indexer, mla.query_rank)
    gains = np.repeat([0.02, 1], [mla.latent_rank, mla.shared_key_dim])[:, None]
    m.add("kv_a_proj_with_mqa.weight", m.rng.normal(0, gains / width**0.5, (len(gains), width)))
    m.norm("kv_a_layernorm", mla.latent_rank)
    m.matrix("kv_b_proj", mla.heads * (mla.own_key_dim + mla.value_dim), mla.latent_rank)
    if mla.output_gate:
        m.matrix("g_proj", mla.heads * mla.value_dim, width)
    m.matrix("o_proj", width, mla.heads * mla.value_dim)


def _add_dense(m: _Module, inner: int) -> None:
    m.matrix("gate_proj", inner, m.config.width)
    m.matrix("up_proj", inner, m.config.width)
    m.matrix("down_proj", m.config.width, inner)


def _add_moe(m: _Module) -> None:
    moe, width = m.config.moe, m.config.width
    m.matrix("gate", moe.experts, width)
    m.add("gate.e_score_correction_bias", m.rng.normal(0, 0.05, moe.experts), f32=m.config.nested)
    if moe.latent_width:
        m.matrix("routed_expert_down_proj", moe.latent_width, width)
        m.matrix("routed_expert_up_proj", width, moe.latent_width)
        if moe.latent_norm:
            m.norm("routed_expert_norm", moe.latent_width)
    if moe.shared_experts:
        _add_dense(m / "shared_experts", moe.shared_experts * moe.expert_width)
    outer = moe.latent_width or width
    for number in range(moe.experts):
        expert = m / f"experts.{number}"
        expert.expert_matrix("w1", moe.expert_width, outer)
        expert.expert_matrix("w2", outer, moe.expert_width)
        expert.expert_matrix("w3", moe.expert_width, outer)


def random_tensors(config: Config, rng: np.random.Generator) -> dict[str, Stored]:
    """All tensors of the text model, in the order of their use."""
    root = _Module(config, rng, {}, config.prefix)
    model = root / "model"
    model.add("embed_tokens.weight", rng.normal(0, 1, (config.vocab, config.width)))
    for i in range(config.layers):
        layer = model / f"layers.{i}"
        _add_mix(layer, "self_attention_res")
        layer.norm("input_layernorm", config.width)
        (_add_kda if i in config.kda.layers else _add_mla)(layer / "self_attn")
        _add_mix(layer, "mlp_res")
        layer.norm("post_attention_layernorm", config.width)
        if i in config.moe.layers:
            _add_moe(layer / "block_sparse_moe")
        else:
            _add_dense(layer / "mlp", config.dense_width)
    _add_mix(model, "output_attn_res")
    model.norm("norm", config.width)
    root.matrix("lm_head", config.vocab, config.width, gain=LOGIT_SPREAD)
    return root.tensors
