"""Lays a checkpoint out as upstream Deltafin and Argodrive DS4 would install it."""

import json
import shutil
import struct

from checkpoints import read_header
from hub_harness import MINI, HubTest
from store_harness import digests

K31 = "moonshotai/Kimi-K3.1-Pro"
META = ["config.json", "generation_config.json", "tokenizer_config.json", "tiktoken.model"]
PARTS = [f"{matrix}.weight_{kind}" for matrix in ("w1", "w2", "w3") for kind in ("packed", "scale")]


def write_upstream(model, root):
    """Returns the expert files."""
    tensors, experts = root / "k3-resident/tensors", root / "k3-experts"
    for folder in (root / "k3-meta", tensors, experts):
        folder.mkdir(parents=True)
    for name in META:
        if (model / name).exists():
            shutil.copyfile(model / name, root / "k3-meta" / name)
    inventory, parts = {}, {}
    index = json.loads((model / "model.safetensors.index.json").read_text())
    for shard in (model / name for name in sorted(set(index["weight_map"].values()))):
        data, header = read_header(shard)
        contents = shard.read_bytes()[data:]
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, end = offsets = entry.pop("data_offsets")
            inventory[name] = {**entry, "offsets": offsets, "shard": shard.name, "hlen": data - 8}
            if ".experts." in name:
                layer, _, _, expert, part = name.split(".layers.")[1].split(".", 4)
                parts.setdefault(f"L{layer}-E{expert}.bin", {})[part] = contents[first:end]
            else:
                (tensors / name).write_bytes(contents[first:end])
    (root / "k3-meta/tensor_inventory_offsets.json").write_text(json.dumps(inventory))
    for name, expert in parts.items():
        (experts / name).write_bytes(b"".join(expert[part] for part in PARTS))
    return sorted(experts.iterdir())


def recode(path, planes):
    """DS4's two bits for each scale. `planes` are the rows and groups of w1, w2 and w3."""
    raw, parts = path.read_bytes(), []
    table = max(rows + rows * groups // 4 for rows, groups in planes)
    for rows, groups in planes:
        count = rows * groups
        values, scales, raw = raw[: 16 * count], raw[16 * count : 17 * count], raw[17 * count :]
        bases = bytes(max(scales[row * groups : (row + 1) * groups]) for row in range(rows))
        codes = [min(bases[i // groups] - scale, 3) for i, scale in enumerate(scales)]
        bits = sum(code << 2 * i for i, code in enumerate(codes)).to_bytes(count // 4, "little")
        escapes = [struct.pack("<IB", i, scales[i]) for i in range(count) if codes[i] == 3]
        tail = struct.pack("<H", len(escapes)) + b"".join(escapes)
        parts += [values, (bases + bits).ljust(table, b"\0"), tail.ljust(512, b"\0")]
    path.write_bytes(b"".join(parts))


def make_foreign(path):
    """Changes every byte, as another model's file of that name would."""
    path.write_bytes(path.read_bytes().translate(bytes(byte ^ 1 for byte in range(256))))


def scatter(files, folder, how=shutil.move):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        how(file, folder / file.name)
    return folder


class ImportTest(HubTest):
    offline = {"HF_HUB_OFFLINE": "1"}  # noqa: RUF012

    def setUp(self):
        super().setUp()
        self.root = self.folder.resolve() / "theirs/deltafin"
        self.files = write_upstream(MINI, self.root)

    def theirs(self):
        return digests(self.root.parent)

    def weights_left(self):
        names = (name for name in self.theirs() if "k3-meta" not in name)
        return sorted(name.rpartition("/")[2] for name in names)

    def importing(self, *args):
        return self.command("setup", "--from", self.root, "--experts", "plain", *args)
