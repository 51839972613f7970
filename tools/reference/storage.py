"""The released on-disk format: safetensors shards of F32, BF16 and MXFP4 tensors."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.reference.config import write_json

Floats = NDArray[np.floating[Any]]
Stored = NDArray[Any]  # a tensor as it lies on disk; numpy has no BF16, so uint16 holds those bits

MXFP4_GROUP = 32
MXFP4_MAGNITUDES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
MXFP4_SCALE_BIAS = 127

_DTYPES = {"F32": "<f4", "I32": "<i4", "BF16": "<u2", "U8": "u1"}
_DTYPE_NAMES = {np.dtype(code): name for name, code in _DTYPES.items()}


def to_bf16(values: Floats) -> Stored:
    """Rounds finite values to the nearest BF16, ties to even."""
    bits = values.astype(np.float32).view(np.uint32)
    rounded: Stored = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return rounded.astype(np.uint16)


def _widen(tensor: Stored) -> Floats:
    if tensor.dtype == np.uint16:
        tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
    return tensor.astype(np.float64)


def _unpack_mxfp4(packed: Stored, scale: Stored) -> Floats:
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1)
    values = np.concatenate([MXFP4_MAGNITUDES, -MXFP4_MAGNITUDES])[codes]
    scales = np.repeat(2.0 ** (_widen(scale) - MXFP4_SCALE_BIAS), MXFP4_GROUP, axis=1)
    weights: Floats = values * scales
    return weights


def read_safetensors(path: Path) -> dict[str, Stored]:
    contents = path.read_bytes()
    (header_bytes,) = struct.unpack_from("<Q", contents)
    header = json.loads(contents[8 : 8 + header_bytes])
    header.pop("__metadata__", None)
    data = memoryview(contents)[8 + header_bytes :]
    tensors = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        values = np.frombuffer(data[start:end], _DTYPES[entry["dtype"]])
        tensors[name] = values.reshape(entry["shape"])
    return tensors


def write_safetensors(path: Path, tensors: dict[str, Stored]) -> None:
    """Orders the data as the released shards do: wider types first, then by name, with no gaps."""
    header, data = {}, bytearray()
    for name in sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)):
        tensor, start = tensors[name], len(data)
        data += tensor.tobytes()
        header[name] = {
            "dtype": _DTYPE_NAMES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_shards(folder: Path, shards: dict[str, dict[str, Stored]]) -> None:
    """Writes each file's tensors, and the index that finds them."""
    for file, tensors in shards.items():
        write_safetensors(folder / file, tensors)
    total_size = sum(tensor.nbytes for tensors in shards.values() for tensor in tensors.values())
    files = sorted((name, file) for file, tensors in shards.items() for name in tensors)
    write_json(
        folder / "model.safetensors.index.json",
        {"metadata": {"total_size": total_size}, "weight_map": dict(files)},
    )


def read_tensors(folder: Path) -> dict[str, Stored]:
    tensors: dict[str, Stored] = {}
    for path in sorted(set(folder.glob("*.safetensors")) - {folder / "expected.safetensors"}):
        tensors |= read_safetensors(path)
    return tensors


def read_weights(folder: Path) -> dict[str, Floats]:
    """A checkpoint's tensors in float64. Each MXFP4 pair becomes one `.weight`."""
    tensors = read_tensors(folder)
    weights = {}
    for name, tensor in tensors.items():
        if name.endswith("weight_packed"):
            stem = name.removesuffix("_packed")
            weights[stem] = _unpack_mxfp4(tensor, tensors[f"{stem}_scale"])
        elif not name.endswith("weight_scale"):
            weights[name] = _widen(tensor)
    return weights
