"""Reads a store's experts by docs/internals/formats.md alone, to prove that page complete."""

import io
import json
import struct
from dataclasses import dataclass
from pathlib import Path

EXPERT, CODED = 3, 3
BLOCK_BYTES = 4096


def bits_of(data):
    return (byte >> bit & 1 for byte in data for bit in range(8))


def decode_stream(stream, codes, n):
    """Returns the values of n groups, in the original's order, and their scales."""
    flags = list(bits_of(stream[12 * n : 12 * n + n // 8]))
    rest = io.BytesIO(stream[12 * n + n // 8 :])
    scale, exceptions = rest.read(2)
    scales = [scale - flag for flag in flags]
    for _ in range(exceptions):
        group, scales[group] = rest.read(2)

    planes = [bits_of(stream[4 * n * i : 4 * n * (i + 1)]) for i in range(3)]
    indexes = [low + 2 * middle + 4 * high for low, middle, high in zip(*planes, strict=True)]
    bits = bits_of(rest.read())
    for weight, head in enumerate(indexes):
        if head >= codes[flags[weight // 32]][15]:
            indexes[weight] += 8 * next(bits)
    for weight, index in enumerate(indexes):
        if index == 15:
            indexes[weight] = 8
            while not next(bits):
                indexes[weight] += 1
    places = [(g, 32 * g + 4 * (c % 8) + c // 8) for g in range(n) for c in range(32)]
    return [codes[flags[group]][indexes[weight]] for group, weight in places], scales


def decode(coded, signs, groups):
    firsts = range(0, groups, 256)
    offsets = struct.unpack_from(f"<{len(firsts) + 1}I", coded, 32)
    values, scales = [], []
    for first, start, end in zip(firsts, offsets, offsets[1:], strict=False):
        n = min(256, groups - first)
        more_values, more_scales = decode_stream(coded[start:end], (coded[:16], coded[16:32]), n)
        values += more_values
        scales += more_scales
    sign_bits = bits_of(signs)
    values = [value or 8 * next(sign_bits) for value in values]
    pairs = zip(values[::2], values[1::2], strict=True)
    return bytes(low | high << 4 for low, high in pairs) + bytes(scales)


def unpack_scales(packed, n):
    if packed[0] == 0:
        return packed[1:]
    blocks = [packed[5 + 9 * (i // 32) :] for i in range(n)]
    scales = [b[0] + (b[1 + i % 8] >> 2 * (i % 32 // 8) & 3) for i, b in enumerate(blocks)]
    at = 0
    for distance, scale in struct.iter_unpack("<HB", packed[5 + 9 * -(-n // 32) :]):
        scales[at := at + distance] = scale
    return bytes(scales)


@dataclass
class Expert:
    source: list[tuple[int, int, int]]
    form: int
    scale_bytes: int
    coded_bytes: int
    stripes: list[tuple[int, Path, int]]  # Each has its size, and its first file and offset.

    @property
    def signs_offset(self):
        return -(-self.coded_bytes // BLOCK_BYTES) * BLOCK_BYTES

    def restore(self):
        stored = b"".join(path.read_bytes()[at : at + size] for size, path, at in self.stripes)
        if self.form == CODED:
            return decode(stored[: self.coded_bytes], stored[self.signs_offset :], self.scale_bytes)
        values = 16 * self.scale_bytes
        return stored[:values] + unpack_scales(stored[values:], self.scale_bytes)


class Body(io.BytesIO):
    def number(self):
        byte = self.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * self.number()

    def text(self):
        return self.read(self.number()).decode()

    def each(self, read):
        return [read() for _ in range(self.number())]


def read_records(path):
    index = io.BytesIO(path.read_bytes())
    assert index.readline() == b"deltafin index 1\n"
    while length := index.read(4):
        yield Body(index.read(int.from_bytes(length, "little")))
        index.read(8)  # The checksum.


def read_item(body, files):
    """Returns the item's number, and the item if it is a present expert."""

    def read_stripe():
        size, _ = body.number(), body.read(8)
        return size, *body.each(lambda: (files[body.number()], body.number()))[0]

    number, kind, _, _ = body.number(), body.number(), body.text(), body.number()
    source = body.each(lambda: (body.number(), body.number(), body.number()))
    form, _, _, scale_bytes = (body.number() for _ in range(4))
    coded_bytes = body.number() if form == CODED else 0
    state, _ = body.number(), body.read(8)
    expert = Expert(source, form, scale_bytes, coded_bytes, body.each(read_stripe))
    return number, expert if kind == EXPERT and state else None


def read_group(path, drives):
    header, *records = read_records(path)
    header.text(), header.text(), header.number(), header.read(8)
    files = header.each(lambda: drives[header.text()] / header.text())
    return dict(read_item(body, files) for body in records).values()


def read_experts(store):
    manifest = json.loads((store / "store.json").read_text())
    drives = {
        drive["id"]: next((store / drive["path"]).glob(f"deltafin-{manifest['id']}-{drive['id']}*"))
        for drive in manifest["drives"]
    }
    indexes = sorted(store.glob("index/main.layer-*.idx"))
    return [expert for path in indexes for expert in read_group(path, drives) if expert]
