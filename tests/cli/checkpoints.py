"""Checkpoints as people have them: tuned, padded to a real size, or in the hub's cache."""

import hashlib
import json
import os
import re
import shutil
import struct
from pathlib import Path

SAMPLE_PARTS, SAMPLE_PART_BYTES = 16, 16384


def shards(model):
    return sorted(model.glob("model-*.safetensors"))


def read_header(shard):
    with shard.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        return 8 + length, json.loads(file.read(length))


def make_tiny_k31(model):
    """Puts the checkpoint together from tiny-k3 and what K3.1 adds, in the new folder `model`."""
    data = Path(__file__).resolve().parents[1] / "data"
    for part in ("tiny-k3", "tiny-k31"):
        shutil.copytree(data / part, model, dirs_exist_ok=True)
    index_path = model / "model.safetensors.index.json"
    index = json.loads(index_path.read_text())
    _, header = read_header(model / "indexer.safetensors")
    for name in sorted(header.keys() - {"__metadata__"}):
        first, end = header[name]["data_offsets"]
        index["weight_map"][name] = "indexer.safetensors"
        index["metadata"]["total_size"] += end - first
    index_path.write_text(json.dumps(index))
    return model


def tune(model, number=1):
    """Flips the signs of a shard's experts in place, outside its samples, and keeps its times."""
    shard = shards(model)[number]
    before, contents = shard.stat(), bytearray(shard.read_bytes())
    step = len(contents) - SAMPLE_PART_BYTES
    starts = [step * part // (SAMPLE_PARTS - 1) for part in range(SAMPLE_PARTS)]
    data, header = read_header(shard)
    for name, entry in header.items():
        if not name.endswith("weight_packed"):
            continue
        first, end = (data + offset for offset in entry["data_offsets"])
        if all(end <= start or first >= start + SAMPLE_PART_BYTES for start in starts):
            contents[first:end] = bytes(byte ^ 0x88 for byte in contents[first:end])
    with shard.open("r+b") as file:
        file.write(contents)
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))


def make_codable(model):
    """Skews random experts' values and scales as training does. Every third one stays random."""
    values = [0, 8, 1, 9, 1, 9, 2, 10, 2, 10, 3, 11, 0, 4, 12, 1]
    skewed = bytearray(values[byte % 16] | values[byte // 16] << 4 for byte in range(256))
    skewed[:4] = 0x57, 0x6D, 0xEF, 0x75  # The rarest values get tails.
    for shard in shards(model):
        contents = bytearray(shard.read_bytes())
        data, header = read_header(shard)
        for name, entry in header.items():
            found = re.search(r"experts\.(\d+)\.w\d\.weight_(packed|scale)$", name)
            if not found or int(found[1]) % 3 == 2:
                continue
            first, end = (data + offset for offset in entry["data_offsets"])
            if found[2] == "packed":
                contents[first:end] = contents[first:end].translate(skewed)
            else:  # The first scale is an exception.
                contents[first:end] = [120 + scale % 2 for scale in contents[first:end]]
                contents[first] = 123
        shard.write_bytes(contents)


def pad(model, size=300 << 20):
    """Adds a tensor that takes no room, which makes the checkpoint too large to hash on opening."""
    shard = shards(model)[-1]
    data, header = read_header(shard)
    values = shard.read_bytes()[data:]
    span = [len(values), len(values) + size]
    header["vision_tower.padding"] = {"dtype": "U8", "shape": [size], "data_offsets": span}
    text = json.dumps(header).encode()
    shard.write_bytes(struct.pack("<Q", len(text)) + text + values)
    os.truncate(shard, shard.stat().st_size + size)


def hub_digest(path):
    contents = path.read_bytes()
    if path.suffix == ".safetensors":
        return hashlib.sha256(contents).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def add_snapshot(cache, model, commit="a" * 40):
    repository = cache / "models--some--model"
    snapshot = repository / "snapshots" / commit
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir(exist_ok=True)
    for path in model.iterdir():
        digest = hub_digest(path)
        shutil.copy(path, repository / "blobs" / digest)
        (snapshot / path.name).symlink_to(f"../../blobs/{digest}")
    return snapshot


def add_download_notes(model):
    """As `hf download --local-dir` leaves them."""
    files = list(model.iterdir())
    notes = model / ".cache/huggingface/download"
    notes.mkdir(parents=True)
    for path in files:
        (notes / f"{path.name}.metadata").write_text(f"{'a' * 40}\n{hub_digest(path)}\n1e9\n")


def write_zeros(shard):
    """Where a download would leave them: past the header, and between the samples."""
    with shard.open("r+b") as file:
        file.seek(shard.stat().st_size - 3 * SAMPLE_PART_BYTES)
        file.write(bytes(SAMPLE_PART_BYTES))
