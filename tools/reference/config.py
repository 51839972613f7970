"""The sizes and flags of a text model, as its config.json gives them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]


def read_json(path: Path) -> Json:
    value: Json = json.loads(path.read_text(encoding="utf-8"))
    return value


def write_json(path: Path, value: Json) -> None:
    path.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class KdaConfig:
    layers: frozenset[int]  # counted from 0; the other layers use MLA
    heads: int
    head_dim: int
    conv_taps: int
    gate_lower_bound: float | None
    full_rank_gate: bool


@dataclass(frozen=True)
class IndexerConfig:
    heads: int
    head_dim: int
    top_k: int


@dataclass(frozen=True)
class MlaConfig:
    heads: int
    query_rank: int | None
    latent_rank: int
    own_key_dim: int
    shared_key_dim: int
    value_dim: int
    output_gate: bool
    indexer: IndexerConfig | None  # None if attention is dense


@dataclass(frozen=True)
class MoeConfig:
    layers: range  # the layers before these have a dense MLP
    experts: int
    top_k: int
    shared_experts: int
    expert_width: int
    latent_width: int | None
    latent_norm: bool
    scaling: float
    renormalize: bool
    mxfp4: bool


@dataclass(frozen=True)
class Config:
    nested: bool  # K3's form, with the text model inside a larger one, and not Kimi-Linear's
    vocab: int
    width: int
    layers: int
    dense_width: int
    eps: float
    residual_block: int | None
    situ_betas: tuple[float, float] | None  # None for SiLU
    eos: int
    kda: KdaConfig
    mla: MlaConfig
    moe: MoeConfig

    @property
    def prefix(self) -> str:
        """What comes before every tensor name of the text model."""
        return "language_model." if self.nested else ""

    @classmethod
    def parse(cls, config: Json) -> Self:
        text = config.get("text_config", config)
        linear = text["linear_attn_config"]
        dsa = text.get("dsa_config")
        return cls(
            nested="text_config" in config,
            vocab=text["vocab_size"],
            width=text["hidden_size"],
            layers=text["num_hidden_layers"],
            dense_width=text["intermediate_size"],
            eps=text["rms_norm_eps"],
            residual_block=text.get("attn_res_block_size"),
            situ_betas=(text["activation_situ_beta"], text["activation_situ_linear_beta"])
            if text["hidden_act"] == "situ"
            else None,
            eos=text["eos_token_id"],
            kda=KdaConfig(
                layers=frozenset(number - 1 for number in linear["kda_layers"]),
                heads=linear["num_heads"],
                head_dim=linear["head_dim"],
                conv_taps=linear["short_conv_kernel_size"],
                gate_lower_bound=linear.get("gate_lower_bound"),
                full_rank_gate=linear.get("use_full_rank_gate", False),
            ),
            mla=MlaConfig(
                heads=text["num_attention_heads"],
                query_rank=text["q_lora_rank"],
                latent_rank=text["kv_lora_rank"],
                own_key_dim=text["qk_nope_head_dim"],
                shared_key_dim=text["qk_rope_head_dim"],
                value_dim=text["v_head_dim"],
                output_gate=text.get("mla_use_output_gate", False),
                indexer=dsa
                and IndexerConfig(dsa["index_num_heads"], dsa["index_head_dim"], dsa["index_topk"]),
            ),
            moe=MoeConfig(
                layers=range(text["first_k_dense_replace"], text["num_hidden_layers"]),
                experts=text["num_experts"],
                top_k=text["num_experts_per_token"],
                shared_experts=text["num_shared_experts"],
                expert_width=text["moe_intermediate_size"],
                latent_width=text.get("routed_expert_hidden_size"),
                latent_norm=text.get("latent_moe_use_norm", False),
                scaling=text["routed_scaling_factor"],
                renormalize=text["moe_renormalize"],
                mxfp4="quantization_config" in text,
            ),
        )
