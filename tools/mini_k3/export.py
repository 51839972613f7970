"""Writes the model in K3's on-disk format, and reads it back."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from tools.mini_k3 import sizes
from tools.mini_k3.model import MiniK3, mxfp4
from tools.reference.config import Json, read_json, write_json
from tools.reference.storage import (
    MXFP4_MAGNITUDES,
    MXFP4_SCALE_BIAS,
    Stored,
    read_weights,
    to_bf16,
    write_shards,
)

# The bundled model's configs have all of K3's keys, so they serve as templates.
BUNDLED = Path(__file__).resolve().parents[2] / "models" / "mini-k3"
KEPT_IN_F32 = ("conv1d.weight", "A_log", "dt_bias", "o_norm.weight", "e_score_correction_bias")
EXPERT_MATRICES = (".w1", ".w2", ".w3")  # each holds all of a layer's experts


def bf16(weight: Tensor) -> Stored:
    return to_bf16(weight.numpy(force=True))


def _stored_name(name: str) -> str:
    return f"language_model.{name}" if name == "lm_head.weight" else f"language_model.model.{name}"


def _expert_names(name: str) -> list[str]:
    block, matrix = _stored_name(name).rsplit(".", 1)
    return [f"{block}.experts.{expert}.{matrix}.weight" for expert in range(sizes.EXPERTS)]


def _stored_experts(name: str, weight: Tensor) -> dict[str, Stored]:
    values, scale = mxfp4(weight)
    magnitudes = torch.bucketize(values.abs(), torch.tensor(MXFP4_MAGNITUDES).float())
    codes = (magnitudes + 8 * values.signbit()).flatten(-2).byte()
    packed = codes[..., 0::2] | codes[..., 1::2] << 4
    exponents = (scale[..., 0].log2().round() + MXFP4_SCALE_BIAS).byte()
    tensors = {}
    for expert, stem in enumerate(_expert_names(name)):
        tensors[f"{stem}_packed"] = packed[expert].numpy()
        tensors[f"{stem}_scale"] = exponents[expert].numpy()
    return tensors


def _stored(name: str, weight: Tensor) -> dict[str, Stored]:
    if name.endswith(EXPERT_MATRICES):
        return _stored_experts(name, weight)
    if name.endswith("A_log"):  # K3 pads it to the size of a head
        weight = F.pad(weight, (0, sizes.HEAD_DIM - sizes.HEADS))
    return {_stored_name(name): weight.numpy() if name.endswith(KEPT_IN_F32) else bf16(weight)}


def _model_config() -> Json:
    ids = {"bos_token_id": sizes.BOS, "eos_token_id": sizes.END_OF_MSG, "pad_token_id": sizes.PAD}
    config: Json = read_json(BUNDLED / "config.json") | ids
    config["media_placeholder_token_id"] = sizes.MEDIA_PAD
    config["text_config"] |= ids | {
        "vocab_size": sizes.VOCAB,
        "hidden_size": sizes.WIDTH,
        "num_hidden_layers": sizes.LAYERS,
        "intermediate_size": sizes.DENSE_WIDTH,
        "max_position_embeddings": sizes.CONTEXT,
        "attn_res_block_size": sizes.RESIDUAL_BLOCK,
        "num_attention_heads": sizes.HEADS,
        "num_key_value_heads": sizes.HEADS,
        "q_lora_rank": sizes.Q_RANK,
        "kv_lora_rank": sizes.KV_RANK,
        "qk_nope_head_dim": sizes.HEAD_DIM,
        "qk_rope_head_dim": sizes.HEAD_DIM,
        "v_head_dim": sizes.HEAD_DIM,
        "num_experts": sizes.EXPERTS,
        "num_experts_per_token": sizes.TOP_K,
        "num_shared_experts": sizes.SHARED_EXPERTS,
        "routed_expert_hidden_size": sizes.EXPERT_LATENT,
        "moe_intermediate_size": sizes.EXPERT_WIDTH,
    }
    config["text_config"]["linear_attn_config"] |= {
        "full_attn_layers": [i + 1 for i in sizes.MLA_LAYERS],
        "kda_layers": [i + 1 for i in range(sizes.LAYERS) if i not in sizes.MLA_LAYERS],
        "num_heads": sizes.HEADS,
        "head_dim": sizes.HEAD_DIM,
        "short_conv_kernel_size": sizes.CONV_TAPS,
        "gate_lower_bound": sizes.GATE_BOUND,
    }
    return config


def _tokenizer_config() -> Json:
    config = read_json(BUNDLED / "tokenizer_config.json")
    specials = config["added_tokens_decoder"]
    shift = sizes.BASE_VOCAB - min(map(int, specials))
    config["added_tokens_decoder"] = {
        str(int(token) + shift): entry for token, entry in specials.items()
    }
    return config


def save(model: MiniK3, folder: Path) -> None:
    """Writes one shard for each layer and a last one for the rest, then the configs and notice."""
    count = sizes.LAYERS + 1
    shards: dict[str, dict[str, Stored]] = {}
    for name, weight in model.state_dict().items():
        number = int(name.split(".")[1]) + 1 if name.startswith("layers.") else count
        shard = shards.setdefault(f"model-{number:05d}-of-{count:06d}.safetensors", {})
        shard |= _stored(name, weight.cpu())
    write_shards(folder, shards)
    write_json(folder / "config.json", _model_config())
    write_json(folder / "tokenizer_config.json", _tokenizer_config())
    write_json(
        folder / "generation_config.json",
        {"max_length": sizes.CONTEXT, "eos_token_id": sizes.END_OF_MSG},
    )
    notice = "LICENSE-WordNet.txt"
    (folder / notice).write_bytes((BUNDLED / notice).read_bytes())


def load(folder: Path) -> MiniK3:
    stored = {name: torch.from_numpy(values) for name, values in read_weights(folder).items()}
    model = MiniK3()
    for name, weight in model.state_dict().items():
        if name.endswith(EXPERT_MATRICES):
            weight.copy_(torch.stack([stored[expert] for expert in _expert_names(name)]))
        else:
            weight.copy_(stored[_stored_name(name)][: len(weight)])  # less A_log's padding
    return model
