"""Runs the built program, which $DELTAFIN names."""

import atexit
import json
import os
import re
import shutil
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "data"
TINY = DATA / "tiny-k3"
PROGRAM = os.environ["DELTAFIN"]
for variable in list(os.environ):
    if re.fullmatch(
        r"DELTAFIN_(ROOT|API_KEY)|HF_.*|HUGGING_?FACE_.*|.*_proxy", variable, re.IGNORECASE
    ):
        del os.environ[variable]
# Only a test that has a hub of its own turns the network on.
os.environ["HF_HUB_OFFLINE"] = "1"
# Keeps the program out of the user's own folders.
for variable in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
    os.environ[variable] = tempfile.mkdtemp(prefix="deltafin home ")
    atexit.register(shutil.rmtree, os.environ[variable])
# Each `doctor` would test any software GPU that is installed, which is slow.
for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
    os.environ.setdefault(variable, os.devnull)


def deltafin(*args, stdin=b"", env=None, prefixes=False):
    command = [PROGRAM, *map(str, args)]
    # Otherwise a run that is compared with an earlier one would only read that one's state.
    if command[1:2] == ["run"] and not prefixes:
        command.insert(2, "--no-prefix-cache")
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, input=stdin, capture_output=True, env=environment, check=False)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="deltafin test é "))
        self.addCleanup(shutil.rmtree, self.folder)

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return path

    def output(self, *args, **options):
        done = deltafin(*args, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.decode()

    def run_json(self, *args, **options):
        return json.loads(self.output("run", "--json", *args, **options))

    def assert_fails(self, status, phrase, *args, **options):
        done = deltafin(*args, **options)
        self.assertEqual((done.returncode, done.stdout), (status, b""), done.stderr)
        self.assertRegex(done.stderr.decode(), phrase)
        self.assertEqual(done.stderr.count(b"deltafin: "), 1, done.stderr)
        return done.stderr.decode()

    def damaged_tiny(self, tensor, new_bytes):
        """A copy of tiny-k3 in which the tensor starts with those bytes."""
        model = shutil.copytree(TINY, self.folder / "model", dirs_exist_ok=True)
        index = json.loads((model / "model.safetensors.index.json").read_text())
        with (model / index["weight_map"][tensor]).open("r+b") as shard:
            (length,) = struct.unpack("<Q", shard.read(8))
            start, _ = json.loads(shard.read(length))[tensor]["data_offsets"]
            shard.seek(8 + length + start)
            shard.write(new_bytes)
        return model
