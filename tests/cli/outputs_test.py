"""No output harms a model, a store, a drafter or an input."""

import hashlib
import os
import shutil
import subprocess

from harness import PROGRAM, ProgramTest
from hub_harness import MINI
from store_harness import data_files, digests

SHARD = "model-00003-of-000010.safetensors"
REQUEST = b'{"custom_id": "1", "body": {"prompt": "Hi", "max_tokens": 1}}\n'
ONE_TOKEN = ("--no-prefix-cache", "--prompt-ids", 7, "--max-new", 1)


class OutputsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.kept = self.folder / "kept"
        self.model = shutil.copytree(MINI, self.kept / "model")
        self.input = self.write("kept/input.partial", REQUEST)

    def each_output(self, *model):
        run = ("run", *model, *ONE_TOKEN)
        benchmark = ("benchmark", "model", *model, "--runs", 1, "--max-new", 1)
        for flag in ["--logits-out", "--router-trace", "--timeline"]:
            yield *run, flag
        yield *benchmark, "--record"
        yield *benchmark, "--timeline"
        yield "batch", *model, "--input", self.input, "--output"
        yield "chat", *model, "--conversation"

    def assert_refused(self, *args, phrase="part of a model", **streams):
        """Every case starts from sound files, whatever the last one did to them."""
        before = {path: path.read_bytes() for path in self.kept.rglob("*") if path.is_file()}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        done = subprocess.run([PROGRAM, *map(str, args)], **pipes | streams, check=False)
        harmed = [path for path, old in before.items() if path.read_bytes() != old]
        for path in harmed:
            path.write_bytes(before[path])
        with self.subTest(args):
            self.assertEqual((harmed, done.returncode), ([], 2), done.stderr)
            self.assertRegex((done.stderr or done.stdout).decode(), phrase)

    def link(self, target, make=os.link):
        path = self.folder / f"link {len(list(self.folder.iterdir()))}"
        make(target, path)
        return path

    def test_every_flag_spares_the_model_and_the_drafter(self):
        drafter = shutil.move(self.model / "dspark", self.kept / "drafter")
        flags = ("--model", self.model, "--draft-model", drafter)
        weights = drafter / "model.safetensors"
        for file in [weights, self.link(weights), self.model / "config.json"]:
            for command in self.each_output(*flags):
                self.assert_refused(*command, file)
        arm = f"--draft-model '{drafter}' --timeline '{self.link(weights)}'"
        self.assert_refused("benchmark", "model", "--model", self.model, "--runs", 1, "--arm", arm)

    def test_links_in_either_direction(self):
        moved = (self.model / SHARD).rename(self.kept / "elsewhere")
        (self.model / SHARD).symlink_to(moved)
        index = self.model / "model.safetensors.index.json"
        first = "model-00001-of-000010.safetensors"
        odd = (self.model / first).rename(self.model / "first.bin")
        index.write_text(index.read_text().replace(first, odd.name))
        for file in [
            moved,
            odd,
            self.link(self.model / "tiktoken.model"),
            self.link(self.model / "dspark/model.safetensors"),
            self.link(self.model, os.symlink) / "config.json",
            self.link(self.model / "store.json", os.symlink),
        ]:
            self.assert_refused("run", "--model", self.model, *ONE_TOKEN, "--logits-out", file)

    def test_the_hubs_cache(self):
        blobs = self.kept / "cache/models--a--b/blobs"
        snapshot = blobs.parent / "snapshots/abc"
        snapshot.mkdir(parents=True)
        blobs.mkdir()
        for path in filter(os.path.isfile, self.model.iterdir()):
            blob = shutil.copy(path, blobs / hashlib.sha256(path.read_bytes()).hexdigest())
            (snapshot / path.name).symlink_to(f"../../blobs/{blob.name}")
        blob = (snapshot / SHARD).resolve()
        for model, file in [(snapshot, blob), (snapshot, self.link(blob)), (self.model, blob)]:
            self.assert_refused("run", "--model", model, *ONE_TOKEN, "--logits-out", file)

    def test_a_store_its_drives_and_its_source(self):
        store, drive = self.kept / "store", self.kept / "drive"
        self.output("setup", "--from", self.model, "--model", store, "--drive", f"{drive}:1")
        run = ("run", "--model", store, *ONE_TOKEN, "--logits-out")
        for file in [
            self.link(data_files(drive)[0]),
            self.link(store / "store.json"),
            self.link(next(store.rglob("*.idx"))),
            store / "main/config.json",
            self.model / SHARD,
            self.link(self.model / SHARD),
        ]:
            self.assert_refused(*run, file)
        for command in ["doctor", "setup", "plan"]:
            with data_files(drive)[0].open("r+b") as file:
                self.assert_refused(command, "--model", store, stdout=file)
        for folder in [store, drive, self.model]:
            for _ in range(2):
                with (folder / "log.txt").open("ab") as log:
                    command = [PROGRAM, *map(str, run), folder / "logits.f32"]
                    subprocess.run(command, stdout=log, stderr=log, check=True)

    def test_inputs(self):
        batch = ("batch", "--model", self.model, "--input", self.input, "--output")
        for output in [self.link(self.input), self.input.with_suffix("")]:
            self.assert_refused(*batch, output, phrase="--input also names")

    def test_redirected_streams(self):
        run = ("run", "--model", self.model, "--max-new", 1, "--stats", "--prompt-file", self.input)
        out = self.folder / "out"
        for stream in ["stdout", "stderr"]:
            for path, phrase in [
                (self.model / "config.json", "config.json, which is part of a model"),
                (self.input, "--prompt-file also names"),
                (out, "--logits-out also names"),
            ]:
                with path.open("ab") as file:
                    self.assert_refused(*run, "--logits-out", out, phrase=phrase, **{stream: file})

    def test_an_output_may_go_to_a_stream_on_purpose(self):
        before = digests(self.kept)
        command = [PROGRAM, "batch", "--model", self.model, "--input", self.input]
        with (self.folder / "out").open("wb") as file:
            subprocess.run([*command, "--output", "/dev/stdout"], stdout=file, check=True)
        self.assertIn(b'"status_code": 200', (self.folder / "out").read_bytes())
        self.assertEqual(digests(self.kept), before)
