"""Writes small image files, and what Pillow makes of them. From the project's root:

.venv/bin/python tools/image_fixtures.py tests/data/images
"""

import argparse
import io
import itertools
import json
import math
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

# Small patches let small files need shrinking. tests/image/pillow_test.cc has the same settings.
WIDTH, HEIGHT = 21, 13
PATCH_SIZE = 4
PATCH_LIMITS = {"whole": 65536, "shrunk": 6}

GREY, RGB, GREY_ALPHA = 0, 2, 4  # PNG's colour types.
# Each pass's left, top, step across and step down.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def save(image: Image.Image, file_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags.tobytes()


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def interlaced_png(values: NDArray[np.int64], colour_type: int, depth: int, last: bytes) -> bytes:
    """Pillow cannot write interlacing, most depths, or a `last` chunk after the pixels."""
    rows = b""
    for left, top, across, down in ADAM7:
        for row in values[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            rows += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], depth, colour_type, 0, 0, 1)
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + chunks + last + png_chunk(b"IEND", b"")


def as_ycck(cmyk_jpeg: bytes) -> bytes:
    """The same coefficients, which Adobe's segment now declares to be YCCK."""
    transform = cmyk_jpeg.index(b"Adobe") + 11
    return cmyk_jpeg[:transform] + b"\2" + cmyk_jpeg[transform + 1 :]


def placed_gif(gif: bytes, left: int, top: int, screen: tuple[int, int]) -> bytes:
    """Moves the only frame, and names a background colour. Pillow's frames fill the screen."""
    frame = gif.index(b",\0\0\0\0" + gif[6:10])
    start = gif[:6] + struct.pack("<HH", *screen) + gif[10:11] + b"\5" + gif[12:frame]
    return start + b"," + struct.pack("<HH", left, top) + gif[frame + 5 :]


def blacken_global_palette(gif: bytes) -> bytes:
    length = 3 * (2 << (gif[10] & 7))
    return gif[:13] + bytes(length) + gif[13 + length :]


def bmp(
    size: tuple[int, int],
    depth: int,
    pixels: bytes,
    compression: int = 0,
    table: bytes = b"",
    header_bytes: int = 40,
) -> bytes:
    """Pillow writes few kinds. `table` is a palette, or the masks, which a long header holds."""
    if header_bytes == 12:
        header = struct.pack("<IHHHH", 12, *size, 1, depth) + table
    else:
        colours = len(table) // 4 if depth <= 8 else 0
        fields = (header_bytes, *size, 1, depth, compression, len(pixels), colours)
        header = struct.pack("<IiiHHII8xI4x", *fields)
        header = header.ljust(header_bytes, b"\0") + table if colours else header + table
        header = header.ljust(header_bytes, b"\0")
    start = 14 + len(header)
    return b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + pixels


def run_lengths(indices: NDArray[np.int64], depth: int) -> bytes:
    """Each row has six indices as they are, and then runs."""
    codes = b""
    for row in indices.tolist():
        literal = (
            bytes(row[:6])
            if depth == 8
            else bytes.fromhex("".join(f"{i:x}" for i in row[:6]) + "00")
        )
        codes += b"\0\6" + literal
        for index, run in itertools.groupby(row[6:]):
            codes += bytes([len(list(run)), index if depth == 8 else index << 4 | 15 - index])
        codes += b"\0\0"
    return codes + b"\0\1"


def make_files(width: int, height: int, seed: int) -> dict[str, bytes]:
    random = np.random.default_rng(seed)

    def noise(mode: str) -> Image.Image:
        """Many values are 0 or 255, and the top left corner is all 0."""
        values = random.integers(-64, 320, (height, width, len(Image.new(mode, (1, 1)).getbands())))
        values[: height // 2, : width // 2] = 0
        return Image.frombytes(mode, (width, height), values.clip(0, 255).astype("u1").tobytes())

    def interlaced(colour_type: int, channels: int, depth: int, last: bytes = b"") -> bytes:
        values = random.integers(0, 1 << depth, (height, width, channels))
        return interlaced_png(values, colour_type, depth, last)

    def raw_bmp(depth: int, table: bytes = b"", header_bytes: int = 40, sign: int = 1) -> bytes:
        pixels = random.bytes(height * ((width * depth + 31) // 32 * 4))
        compression = 3 if table and depth > 8 else 0
        return bmp((width, sign * height), depth, pixels, compression, table, header_bytes)

    def rle_bmp(depth: int) -> bytes:
        indices = random.integers(0, 16, (height, width)).repeat(3, axis=1)[:, :width]
        codes = run_lengths(indices, depth)
        return bmp((width, height), depth, codes, 1 if depth == 8 else 2, random.bytes(64))

    def masks(*values: int) -> bytes:
        return struct.pack(f"<{len(values)}I", *values)

    palette = noise("RGB").quantize(16)
    small = palette.crop((8, 4, 19, 11))
    return {
        "rgba.png": save(noise("RGBA"), "PNG"),
        "rgb-key.png": save(noise("RGB"), "PNG", transparency=(0, 0, 0)),
        "rgb-16.png": interlaced(RGB, 3, 16),
        "grey-1.png": save(noise("L").convert("1"), "PNG"),
        "grey-2-turned.png": interlaced(GREY, 1, 2, png_chunk(b"eXIf", exif(6)[6:])),
        "grey-16.png": interlaced(GREY, 1, 16),
        "grey-key.png": save(noise("L"), "PNG", transparency=0),
        "grey-alpha.png": interlaced(GREY_ALPHA, 2, 8),
        "palette.png": save(palette, "PNG"),
        "palette-alpha.png": save(palette, "PNG", transparency=bytes(range(0, 255, 25))),
        "rgb.jpg": save(noise("RGB"), "JPEG"),
        "progressive-turned.jpg": save(noise("RGB"), "JPEG", progressive=True, exif=exif(8)),
        "grey.jpg": save(noise("L"), "JPEG", optimize=True),
        "cmyk.jpg": save(noise("CMYK"), "JPEG", optimize=True),
        "ycck.jpg": as_ycck(save(noise("CMYK"), "JPEG", optimize=True)),
        "lossy.webp": save(noise("RGB"), "WEBP"),
        "lossy-alpha.webp": save(noise("RGBA"), "WEBP"),
        "lossless-turned.webp": save(noise("RGB"), "WEBP", lossless=True, exif=exif(5)),
        # The encoder crops the clear border, so the first frame is smaller than the canvas.
        "animation.webp": save(
            noise("RGBA").crop((-4, -2, width - 4, height - 2)),
            "WEBP",
            save_all=True,
            append_images=[noise("RGBA")],
        ),
        "palette.gif": save(palette, "GIF"),
        # Pillow interlaces only if both sides have 16 pixels.
        "interlaced.gif": save(noise("RGB").resize((width, 19)).quantize(16), "GIF", interlace=1),
        "grey.gif": save(noise("L"), "GIF", optimize=False),
        "grey-key.gif": save(noise("L"), "GIF", optimize=False, transparency=0),
        "animation.gif": save(
            palette,
            "GIF",
            save_all=True,
            append_images=[noise("RGB").quantize(4)],
            comment=b"long " * 60,
            loop=0,
            transparency=3,
        ),
        "local-palette.gif": blacken_global_palette(save(palette, "GIF", include_color_table=True)),
        "inset.gif": placed_gif(save(small, "GIF"), 4, 3, (width, height)),
        "inset-clear.gif": placed_gif(save(small, "GIF", transparency=2), 4, 3, (width, height)),
        "jutting.gif": placed_gif(save(small, "GIF"), 10, 6, (12, 8)),
        "black-white.bmp": save(noise("L").convert("1"), "BMP"),
        "grey.bmp": save(noise("L"), "BMP"),
        "palette-1.bmp": raw_bmp(1, random.bytes(8)),
        "palette-4-os2.bmp": raw_bmp(4, random.bytes(48), header_bytes=12),
        "palette-8-short.bmp": raw_bmp(8, random.bytes(4 * 200), header_bytes=108, sign=-1),
        "rle-4.bmp": rle_bmp(4),
        "rle-8.bmp": rle_bmp(8),
        "rgb-555.bmp": raw_bmp(16),
        "rgb-565.bmp": raw_bmp(16, masks(0xF800, 0x7E0, 0x1F)),
        "rgb-1555.bmp": raw_bmp(16, masks(0x7C00, 0x3E0, 0x1F, 0x8000), header_bytes=56),
        "rgb.bmp": save(noise("RGB"), "BMP"),
        "rgb-top-down.bmp": raw_bmp(24, header_bytes=124, sign=-1),
        "rgbx.bmp": raw_bmp(32),
        "xbgr.bmp": raw_bmp(32, masks(0xFF000000, 0xFF0000, 0xFF00), header_bytes=108),
        "rgba.bmp": raw_bmp(32, masks(0xFF0000, 0xFF00, 0xFF, 0xFF000000), header_bytes=124),
    }


def decode(file: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    if image.mode == "I;16":  # Pillow would clip it to 255.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def preprocess(image: Image.Image, patch_size: int, patch_limit: int) -> NDArray[np.uint8]:
    """The padded RGB pixels, by the steps of docs/internals/kernels.md."""
    longest = 512 * patch_size
    patches = math.prod(max(1, side // patch_size) for side in image.size)
    scale = min(1, math.sqrt(patch_limit / patches), longest / max(image.size))
    width, height = (min(max(1, int(side * scale)), longest) for side in image.size)
    rgba = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC).convert("RGBA"))
    y, x, _ = np.indices((height, width, 1))
    board = np.where((x // 8 + y // 8) % 2 == 0, 255, 180).astype(np.float32)
    opacity = rgba[..., 3:].astype(np.float32) / 255
    rgb = (opacity * rgba[..., :3] + (1 - opacity) * board).astype(np.uint8)
    step = 2 * patch_size
    return np.pad(rgb, [(0, -height % step), (0, -width % step), (0, 0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for name, file in make_files(WIDTH, HEIGHT, seed=1).items():
        (folder / name).write_bytes(file)
        image = decode(file)
        checksums = {
            case: zlib.crc32(preprocess(image, PATCH_SIZE, limit).tobytes())
            for case, limit in PATCH_LIMITS.items()
        }
        record = {"file": name, "width": image.width, "height": image.height, **checksums}
        lines.append(json.dumps(record) + "\n")
    (folder / "expected.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
