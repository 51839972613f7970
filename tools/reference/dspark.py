"""K3.1's kind of DSpark in float64, as vLLM runs it, with seeded random weights.

    python3 -m tools.reference.dspark tests/data/tiny-k3 /tmp/dspark

This writes a drafter that fits the model's sizes, in the released format, and the blocks that it
drafts. It keeps no cache: each block is computed from the whole context, with a mask.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.reference.config import Config, Json, write_json
from tools.reference.model import Model, Weights, rms_norm, sigmoid, softmax
from tools.reference.storage import Floats, Stored, read_weights, to_bf16, write_safetensors

WINDOW = 270  # more than a block of the engine's cache
# The window fills within the second block, and leaves position 255 behind at 525.
CONTEXT_LENGTHS = [5, 266, 270, 510, 524, 525, 800]
PROMPT = [7, 300, 41, 41, 129]
MIN_TOP2_MARGIN = 0.02


def make_config(target: Config) -> Json:
    layers = {
        "model_type": "qwen3",
        "num_hidden_layers": 2,
        "hidden_size": target.width,
        "intermediate_size": 96,
        "hidden_act": "silu",
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "attention_bias": False,
        "rms_norm_eps": 1e-5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0},
        "layer_types": ["sliding_attention"] * 2,
        "use_sliding_window": True,
        "sliding_window": WINDOW,
        "vocab_size": target.vocab,
    }
    return {
        "architectures": ["DSparkDraftModel"],
        "speculators_model_type": "dspark",
        "speculators_config": {"verifier": {"name_or_path": "moonshotai/Kimi-K3.1-Pro"}},
        "transformer_layer_config": layers,
        "aux_hidden_state_layer_ids": [2, target.layers // 2, target.layers - 1],
        "target_hidden_size": None,
        "draft_vocab_size": target.vocab,
        "block_size": 7,
        "mask_token_id": target.vocab - 1,
        "sample_from_anchor": True,
        "sliding_window_non_causal": False,
        "markov_head_type": "vanilla",
        "markov_rank": 64,
        "enable_confidence_head": True,
        "confidence_head_with_markov": True,
    }


def random_tensors(config: Json, rng: np.random.Generator) -> dict[str, Stored]:
    c, rank = config["transformer_layer_config"], config["markov_rank"]
    width, inner, dim = c["hidden_size"], c["intermediate_size"], c["head_dim"]
    queries, keys = c["num_attention_heads"] * dim, c["num_key_value_heads"] * dim
    shapes: dict[str, tuple[int, ...]] = {
        "fc": (width, len(config["aux_hidden_state_layer_ids"]) * width),
        "hidden_norm": (width,),
        "norm": (width,),
        "markov_head.markov_w2": (c["vocab_size"], rank),
        "confidence_head.proj": (1, width + rank),
    }
    in_each_layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.q_norm": (dim,),
        "self_attn.k_norm": (dim,),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    for layer in range(c["num_hidden_layers"]):
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in in_each_layer.items()}

    def draw(shape: tuple[int, ...]) -> Floats:
        if len(shape) == 1:
            return rng.uniform(0.5, 1.5, shape)
        return rng.normal(0, 1 / math.sqrt(shape[1]), shape)

    values = {f"{name}.weight": draw(shape) for name, shape in shapes.items()}
    values["markov_head.markov_w1.weight"] = rng.normal(0, 1, (c["vocab_size"], rank))
    values["confidence_head.proj.bias"] = rng.normal(0, 1, 1)
    return {name: to_bf16(tensor) for name, tensor in values.items()}


@dataclass(frozen=True)
class Dspark:
    config: Json
    weights: Weights
    target: Model

    def draft(self, sums: Floats, anchor: int) -> tuple[Floats, Floats]:
        """A block's logits and confidence logits. `sums` is [target's layer, position, width]."""
        w, c = self.weights, self.config["transformer_layer_config"]
        taps = [sums[number - 1] for number in self.config["aux_hidden_state_layer_ids"]]
        context = self._norm(np.concatenate(taps, axis=-1) @ w["fc"].T, w["hidden_norm"])
        masks = [self.config["mask_token_id"]] * (self.config["block_size"] - 1)
        block = self.target.weights["model.embed_tokens"][[anchor, *masks]]
        for i in range(c["num_hidden_layers"]):
            layer = w / f"layers.{i}"
            x = self._norm(block, layer["input_layernorm"])
            block = block + self._attend(layer / "self_attn", context, x)
            x = self._norm(block, layer["post_attention_layernorm"])
            gate, up = x @ layer["mlp.gate_proj"].T, x @ layer["mlp.up_proj"].T
            block = block + (gate * sigmoid(gate) * up) @ layer["mlp.down_proj"].T

        logits: list[Floats] = []
        confidences = []
        for row in self._norm(block, w["norm"]):
            previous = w["markov_head.markov_w1"][logits[-1].argmax() if logits else anchor]
            bias = w["markov_head.markov_w2"] @ previous
            logits.append(self.target.weights["lm_head"] @ row + bias)
            confidences.append(w["confidence_head.proj"] @ np.concatenate([row, previous]))
        return np.array(logits), np.concatenate(confidences) + w.named("confidence_head.proj.bias")

    def _norm(self, x: Floats, weight: Floats) -> Floats:
        return rms_norm(x, weight, self.config["transformer_layer_config"]["rms_norm_eps"])

    def _attend(self, w: Weights, context: Floats, x: Floats) -> Floats:
        c = self.config["transformer_layer_config"]
        dim, group = c["head_dim"], c["num_attention_heads"] // c["num_key_value_heads"]
        rows = np.concatenate([context, x])
        positions = np.arange(len(rows))
        frequencies = c["rope_parameters"]["rope_theta"] ** (-np.arange(0, dim, 2) / dim)
        # vLLM's angles are F32, which shows after some hundreds of positions.
        angles = positions.astype(np.float32)[:, None, None] * frequencies.astype(np.float32)
        turns = np.exp(1j * angles.astype(np.float64))

        def heads(name: str) -> Floats:
            return (rows @ w[name].T).reshape(len(rows), -1, dim)

        def rotated(part: str) -> Floats:
            real, imaginary = np.split(self._norm(heads(f"{part}_proj"), w[f"{part}_norm"]), 2, -1)
            turned = (real + 1j * imaginary) * turns
            return np.concatenate([turned.real, turned.imag], axis=-1)

        keys, values = (np.repeat(each, group, axis=1) for each in (rotated("k"), heads("v_proj")))
        scores = np.einsum("qhc,khc->hqk", rotated("q")[len(context) :], keys) / math.sqrt(dim)
        distance = positions[len(context) :, None] - positions
        is_seen = (distance >= 0) & (distance < c["sliding_window"])
        attended = np.einsum("hqk,khc->qhc", softmax(np.where(is_seen, scores, -np.inf)), values)
        out: Floats = attended.reshape(len(x), -1) @ w["o_proj"].T
        return out


def make_sums(target: Model, rng: np.random.Generator) -> Floats:
    """What the model's layers give for PROMPT, and random rows for the positions after it."""
    shape = (target.config.layers, max(CONTEXT_LENGTHS), target.config.width)
    sums, state = rng.normal(0, 2, shape), target.empty_state()
    for position, token in enumerate(PROMPT):
        step = target.step(token, state)
        sums[:, position], state = step.sums, step.state
    return sums


def generate(target: Model, folder: Path) -> None:
    rng = np.random.default_rng(0)
    config = make_config(target.config)
    folder.mkdir(parents=True)
    write_json(folder / "config.json", config)
    write_safetensors(folder / "model.safetensors", random_tensors(config, rng))
    dspark = Dspark(config, Weights(read_weights(folder), ""), target)
    sums = make_sums(target, rng)
    tensors: dict[str, Stored] = {f"sums.{i}": rows for i, rows in enumerate(sums)}
    anchors = []
    for length in CONTEXT_LENGTHS:
        # A near-tie would let rounding choose a draft, and so change all that follow it.
        for anchor in rng.permutation(target.config.vocab).tolist():
            logits, confidences = dspark.draft(sums[:, :length], anchor)
            if np.ptp(np.sort(logits)[:, -2:], axis=1).min() >= MIN_TOP2_MARGIN:
                break
        anchors.append(anchor)
        tensors |= {f"{length}.logits": logits, f"{length}.confidence_logits": confidences}
    narrowed = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    write_safetensors(folder / "blocks.safetensors", narrowed)
    cases = {"prompt_ids": PROMPT, "context_lengths": CONTEXT_LENGTHS, "anchors": anchors}
    write_json(folder / "blocks.json", cases)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="the checkpoint to draft for")
    parser.add_argument("folder", type=Path, help="the drafter's folder to create")
    arguments = parser.parse_args()
    generate(Model.load(arguments.model), arguments.folder)


if __name__ == "__main__":
    main()
