"""For running the program on the GPUs that a stand-in poses as."""

import json
import os
import struct

from checkpoints import read_header
from harness import TINY

RUN = ("run", "--model", TINY, "--prompt-ids", "1,2,3", "--max-new", 2, "--json")


def posing_as(words):
    return {"DELTAFIN_STAND_IN": words}


def with_a_large_vocabulary(model, tokens=1 << 20):
    """Makes the spine large enough for `auto` to try a GPU, with zeros that take no room."""
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["vocab_size"] = tokens
    (model / "config.json").write_text(json.dumps(config))
    names = ("language_model.lm_head.weight", "language_model.model.embed_tokens.weight")
    index = json.loads((model / "model.safetensors.index.json").read_text())
    (shard,) = {model / index["weight_map"][name] for name in names}
    data, header = read_header(shard)
    values = shard.read_bytes()[data:]
    end = len(values)
    for name in names:
        header[f"vision_tower.unused.{name}"] = header[name]
        width = header[name]["shape"][1]
        span = [end, end + 2 * tokens * width]
        header[name] = {"dtype": "BF16", "shape": [tokens, width], "data_offsets": span}
        end = span[1]
    text = json.dumps(header).encode()
    shard.write_bytes(struct.pack("<Q", len(text)) + text + values)
    os.truncate(shard, 8 + len(text) + end)
    return model
