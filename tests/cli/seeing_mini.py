"""The miniature with a random vision tower, so that an image changes its logits."""

import base64
import json
import random
import shutil
import struct
from math import prod
from pathlib import Path

from harness import TINY

MINI = Path(__file__).resolve().parents[2] / "models/mini-k3"
FIRST, SECOND = (TINY / f"image{number}.png" for number in range(2))
ROWS = 12  # Of each.


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def data_url(path):
    return "data:image/png;base64," + encoded(path)


def tiny_tensors():
    for path in TINY.glob("model-*.safetensors"):
        shard = path.read_bytes()
        (length,) = struct.unpack_from("<Q", shard)
        for name, entry in json.loads(shard[8 : 8 + length]).items():
            if name.startswith(("vision_tower.", "mm_projector.")):
                start, end = entry["data_offsets"]
                yield name, entry["shape"], shard[8 + length + start : 8 + length + end]


def make_seeing_mini(folder, shard="model-vision.safetensors"):
    model = shutil.copytree(MINI, folder / "seeing-mini")
    shutil.copy(TINY / "preprocessor_config.json", model)
    config = json.loads((model / "config.json").read_text())
    hidden = config["text_config"]["hidden_size"]
    vision = json.loads((TINY / "config.json").read_text())["vision_config"]
    config["vision_config"] = {**vision, "text_hidden_size": hidden}
    (model / "config.json").write_text(json.dumps(config))

    index = json.loads((model / "model.safetensors.index.json").read_text())
    header, data, noise = {}, bytearray(), random.Random(0)
    for name, shape, stored in tiny_tensors():
        values = stored
        if name.startswith(("mm_projector.proj.2", "mm_projector.post_norm")):
            shape[0] = hidden
            values = b"".join(
                struct.pack("<f", noise.gauss(0, 0.1))[2:] for _ in range(prod(shape))
            )
        header[name] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(values)],
        }
        index["weight_map"][name] = shard
        data += values
    text = json.dumps(header).encode()
    (model / shard).parent.mkdir(exist_ok=True)
    (model / shard).write_bytes(struct.pack("<Q", len(text)) + text + data)
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    return model
