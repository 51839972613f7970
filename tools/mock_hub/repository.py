"""A folder, as the hub would describe it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

LARGEST_GIT_FILE_BYTES = 10_000_000


@dataclass(frozen=True)
class HubFile:
    path: Path
    size: int
    is_large: bool
    digest: str

    @classmethod
    def read(cls, path: Path) -> "HubFile":
        size = path.stat().st_size
        is_large = path.suffix == ".safetensors" or size > LARGEST_GIT_FILE_BYTES
        digest = hashlib.sha256() if is_large else hashlib.sha1(b"blob %d\0" % size)
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return cls(path, size, is_large, digest.hexdigest())

    @property
    def xet_hash(self) -> str:
        """Like the real one, it looks like a SHA-256 and is not the file's."""
        return hashlib.sha256(f"xet {self.digest}".encode()).hexdigest()

    def etag(self, kind: str) -> str:
        md5_like = self.xet_hash[:32]
        return {"xet": self.xet_hash, "md5": md5_like, "sha256": self.digest}[kind]

    def entry(self, name: str) -> dict[str, object]:
        entry: dict[str, object] = {"type": "file", "path": name, "size": self.size}
        if not self.is_large:
            return {**entry, "oid": self.digest}
        lfs = {"oid": self.digest, "size": self.size}
        return {**entry, "oid": "0" * 40, "lfs": lfs, "xetHash": self.xet_hash}


@dataclass
class Repository:
    files: dict[str, HubFile]
    branches: dict[str, str] = field(default_factory=lambda: {"main": "a" * 40})
    token: str | None = None  # If set, it is gated.
    # As from a mirror that is out of date: served in place of the listed files, under that commit.
    other_files: dict[str, HubFile] = field(default_factory=dict)
    other_commit: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Repository":
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        return cls({str(path.relative_to(folder)): HubFile.read(path) for path in paths})

    def resolve(self, revision: str) -> str | None:
        """Every commit exists, so that pinned ones do."""
        return revision if len(revision) == 40 else self.branches.get(revision)

    def listing(self) -> list[dict[str, object]]:
        folders = sorted({name.rpartition("/")[0] for name in self.files} - {""})
        entries: list[dict[str, object]] = [{"type": "directory", "path": f} for f in folders]
        return entries + [file.entry(name) for name, file in self.files.items()]
