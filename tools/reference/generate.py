"""Writes a seeded random checkpoint in the released format, with the reference's outputs on it.

    python3 -m tools.reference.generate tests/tools/shapes/narrow.json /tmp/narrow

A shape is a JSON object:

    layout    "k3" (nested config, K3's names and types), "k3.1" or "linear" (Kimi-Linear's)
    experts   "mxfp4" or "bf16"
    shards    the number of files, cut by size; 1 gives a model.safetensors with no index
    config    sizes and flags under their released keys; those with one valid value are added
"""

import argparse
from pathlib import Path

import numpy as np

from tools.reference.cases import write_expected
from tools.reference.config import Config, Json, read_json, write_json
from tools.reference.model import Model
from tools.reference.random_weights import random_tensors
from tools.reference.storage import MXFP4_GROUP, Stored, write_safetensors, write_shards

FIXED_KEYS = {
    "architectures": ["KimiLinearForCausalLM"],
    "model_type": "kimi_linear",
    "dtype": "bfloat16",
    "mla_use_nope": True,
    "moe_layer_freq": 1,
    "moe_router_activation_func": "sigmoid",
    "num_expert_group": 1,
    "num_nextn_predict_layers": 0,
    "tie_word_embeddings": False,
    "topk_group": 1,
    "use_grouped_topk": True,
}
MXFP4_CONFIG = {
    "quant_method": "compressed-tensors",
    "quantization_status": "compressed",
    "format": "mxfp4-pack-quantized",
    "config_groups": {
        "group_0": {
            "format": "mxfp4-pack-quantized",
            "targets": ["Linear"],
            "input_activations": None,
            "output_activations": None,
            "weights": {
                "type": "float",
                "num_bits": 4,
                "strategy": "group",
                "group_size": MXFP4_GROUP,
                "symmetric": True,
                "scale_dtype": "torch.uint8",
            },
        }
    },
}
CONTEXT = 1 << 20


def _complete_config(shape: Json) -> Json:
    given = shape["config"]
    vocab, linear = given["vocab_size"], given["linear_attn_config"]
    ids = {"bos_token_id": vocab - 3, "eos_token_id": vocab - 2, "pad_token_id": vocab - 1}
    numbers = range(1, given["num_hidden_layers"] + 1)
    mla_layers = [number for number in numbers if number not in linear["kda_layers"]]
    text: Json = FIXED_KEYS | ids | given
    text["num_key_value_heads"] = given["num_attention_heads"]
    text["linear_attn_config"] = linear | {"full_attn_layers": mla_layers}
    text |= {"bf16": {}, "mxfp4": {"quantization_config": MXFP4_CONFIG}}[shape["experts"]]
    if shape["layout"] == "linear":
        return text | {"model_max_length": CONTEXT}
    family = {"k3": "K3", "k3.1": "K31"}[shape["layout"]]
    if family == "K31":
        text["dsa_config"] = given["dsa_config"] | {"dsa_layers": mla_layers}
    return {
        "architectures": [f"Kimi{family}ForConditionalGeneration"],
        "model_type": f"kimi_{family.lower()}",
        "dtype": "bfloat16",
        "tie_word_embeddings": False,
        **ids,
        "text_config": text | {"max_position_embeddings": CONTEXT},
    }


def _cut_by_size(tensors: dict[str, Stored], count: int) -> dict[str, dict[str, Stored]]:
    """Cuts wherever the sizes say, even in the middle of an expert."""
    total_bytes = sum(tensor.nbytes for tensor in tensors.values())
    shards: dict[str, dict[str, Stored]] = {}
    offset = 0
    for name, tensor in tensors.items():
        file = f"model-{1 + offset * count // total_bytes:05d}-of-{count:05d}.safetensors"
        shards.setdefault(file, {})[name] = tensor
        offset += tensor.nbytes
    return shards


def write_checkpoint(shape: Json, folder: Path, rng: np.random.Generator) -> None:
    """`folder` must not exist yet, so that no checkpoint is overwritten or mixed with another."""
    config = _complete_config(shape)
    tensors = random_tensors(Config.parse(config), rng)
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config)
    if shape["shards"] == 1:
        write_safetensors(folder / "model.safetensors", tensors)
    else:
        write_shards(folder, _cut_by_size(tensors, shape["shards"]))


def generate(shape: Json, folder: Path, seed: int, prompt_lengths: list[int]) -> None:
    rng = np.random.default_rng(seed)
    write_checkpoint(shape, folder, rng)
    write_expected(folder, Model.load(folder), prompt_lengths, rng)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shape", type=Path, help="a JSON file, as described above")
    parser.add_argument("folder", type=Path, help="the checkpoint folder to create")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--prompt-lengths", type=int, nargs="+", default=[1, 37, 261], metavar="N")
    arguments = parser.parse_args()
    if min(arguments.prompt_lengths) < 1:
        parser.error("a prompt needs at least one token")
    try:
        generate(
            read_json(arguments.shape), arguments.folder, arguments.seed, arguments.prompt_lengths
        )
    except KeyError as key:
        parser.error(f"{arguments.shape}: {key} is missing or not understood; see --help")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
