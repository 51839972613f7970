#!/usr/bin/env python3
"""Runs a checkpoint of K3's real size within a memory budget.

The config and the index are K3's released ones, to which --arch k3.1 adds the indexer. The shards
are sparse files, so they take 80 MB of disk and every weight reads as zero: this measures opening
and memory, and says nothing about speed.
It fails if opening takes 2 s or more, or if the budget is exceeded.
"""

import argparse
import gzip
import json
import math
import re
import shutil
import struct
import tempfile
from collections import defaultdict
from pathlib import Path

from program import run

Tensor = tuple[str, list[int]]

MOST_OPENING_S = 2
DTYPE_BYTES = {"F32": 4, "BF16": 2, "U8": 1}
HIDDEN, HEADS_WIDTH = 7168, 12288
INDEXER_CONFIG = {"index_num_heads": 32, "index_head_dim": 128, "index_topk": 2048}
INDEXER_TENSORS = "wq_b.weight wk.weight weights_proj.weight k_norm.weight k_norm.bias".split()

# The released dtype and shape of each tensor, by the first pattern that its name matches.
RELEASED: dict[str, Tensor] = {
    r"w[13]\.weight_packed": ("U8", [3072, 1792]),
    r"w[13]\.weight_scale": ("U8", [3072, 112]),
    r"w2\.weight_packed": ("U8", [3584, 1536]),
    r"w2\.weight_scale": ("U8", [3584, 96]),
    r"^(vision_tower|mm_projector)": ("BF16", [1]),  # Text does not use them.
    r"indexer\.wq_b": ("BF16", [4096, 1536]),
    r"indexer\.wk": ("BF16", [128, HIDDEN]),
    r"indexer\.weights_proj": ("BF16", [32, HIDDEN]),
    r"indexer\.k_norm": ("BF16", [128]),
    r"embed_tokens|lm_head": ("BF16", [163840, HIDDEN]),
    r"_res_proj": ("BF16", [1, HIDDEN]),
    r"conv1d": ("F32", [HEADS_WIDTH, 1, 4]),
    r"A_log|o_norm": ("F32", [128]),
    r"dt_bias": ("F32", [HEADS_WIDTH]),
    r"\.[qkvg]_proj": ("BF16", [HEADS_WIDTH, HIDDEN]),
    r"\.o_proj": ("BF16", [HIDDEN, HEADS_WIDTH]),
    r"f_a_proj": ("BF16", [128, HIDDEN]),
    r"f_b_proj": ("BF16", [HEADS_WIDTH, 128]),
    r"\.b_proj": ("BF16", [96, HIDDEN]),
    r"q_a_proj": ("BF16", [1536, HIDDEN]),
    r"q_a_layernorm": ("BF16", [1536]),
    r"q_b_proj": ("BF16", [18432, 1536]),
    r"kv_a_proj": ("BF16", [576, HIDDEN]),
    r"kv_a_layernorm": ("BF16", [512]),
    r"kv_b_proj": ("BF16", [24576, 512]),
    r"mlp\.(gate|up)_proj": ("BF16", [33792, HIDDEN]),
    r"mlp\.down_proj": ("BF16", [HIDDEN, 33792]),
    r"gate\.weight": ("BF16", [896, HIDDEN]),
    r"correction_bias": ("F32", [896]),
    r"routed_expert_down": ("BF16", [3584, HIDDEN]),
    r"routed_expert_norm": ("BF16", [3584]),
    r"routed_expert_up": ("BF16", [HIDDEN, 3584]),
    r"shared_experts\.(gate|up)": ("BF16", [6144, HIDDEN]),
    r"shared_experts\.down": ("BF16", [HIDDEN, 6144]),
    r"norm\.weight": ("BF16", [HIDDEN]),
}


def released_tensor(name: str) -> Tensor:
    return next(tensor for pattern, tensor in RELEASED.items() if re.search(pattern, name))


def write_sparse_shard(path: Path, names: list[str]) -> None:
    tensors = {name: released_tensor(name) for name in names}
    header: dict[str, object] = {}
    end = 0
    for name in sorted(names, key=lambda name: (-DTYPE_BYTES[tensors[name][0]], name)):
        dtype, shape = tensors[name]
        start, end = end, end + math.prod(shape) * DTYPE_BYTES[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)


def add_indexer(config_path: Path, index: bytes) -> bytes:
    """Turns K3's config into K3.1's, and returns the index with the indexers in it."""
    config, parsed = json.loads(config_path.read_bytes()), json.loads(index)
    layers = config["text_config"]["linear_attn_config"]["full_attn_layers"]
    config["model_type"] = "kimi_k31"
    config["text_config"]["dsa_config"] = INDEXER_CONFIG | {"dsa_layers": layers}
    config_path.write_text(json.dumps(config))
    shards = parsed["weight_map"]
    for number in layers:
        module = f"language_model.model.layers.{number - 1}.self_attn"
        for name in INDEXER_TENSORS:
            shards[f"{module}.indexer.{name}"] = shards[f"{module}.o_proj.weight"]
    return json.dumps(parsed, indent=2).encode()


def write_sparse_checkpoint(released: Path, folder: Path, arch: str) -> int:
    """Returns the number of tensors."""
    for name in (
        "config.json",
        "generation_config.json",
        "tiktoken.model",
        "tokenizer_config.json",
    ):
        shutil.copyfile(released / name, folder / name)
    index_path = released / "model.safetensors.index.json"
    if index_path.exists():
        index = index_path.read_bytes()
    else:
        index = gzip.decompress(index_path.with_suffix(".json.gz").read_bytes())
    if arch == "k3.1":
        index = add_indexer(folder / "config.json", index)
    (folder / index_path.name).write_bytes(index)
    shards = defaultdict(list)
    for name, shard in json.loads(index)["weight_map"].items():
        shards[shard].append(name)
    for shard, names in shards.items():
        write_sparse_shard(folder / shard, names)
    return sum(map(len, shards.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("released", type=Path, help="a folder with K3's JSON and tokenizer files")
    parser.add_argument("--deltafin", default="build/deltafin")
    parser.add_argument("--arch", choices=["k3", "k3.1"], default="k3")
    parser.add_argument("--ram-gb", type=float, default=8)
    args, more_flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tensors = write_sparse_checkpoint(args.released, folder, args.arch)
        size = sum(shard.stat().st_size for shard in folder.glob("*.safetensors"))
        flags = ["--model", scratch, "--ram", f"{args.ram_gb}G", *more_flags]
        result = run(args.deltafin, "run", *flags, "--prompt", "Hello", "--max-new", 1)

    stats = result.json["stats"]
    peak_gb = result.peak_bytes / 1e9
    print(f"{tensors} tensors, {size / 1e12:.2f} TB of zeros, on {stats['device']}")
    print(f"opened in {stats['load_s']:.2f} s")
    print(f"gave the token {result.json['ids'][0]} after {stats['first_token_s']:.1f} s")
    print(f"read {stats['spine_bytes_read'] / 1e9:.1f} GB of spine")
    print(f"read {stats['expert_reads']} experts")
    print(f"the kernel's high-water mark: {peak_gb:.3f} GB, with --ram {args.ram_gb:g}G")
    if peak_gb > args.ram_gb:
        raise SystemExit("the budget was exceeded")
    if stats["load_s"] >= MOST_OPENING_S:
        raise SystemExit(f"opening should take less than {MOST_OPENING_S} s")


if __name__ == "__main__":
    main()
