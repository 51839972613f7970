"""setup --full, and the hub's conventions."""

import dataclasses
import json
import shutil
import signal
import struct

from harness import DATA, deltafin
from hub_harness import (
    DSPARK,
    K3,
    K3_COMMIT,
    MINI,
    MINI_BYTES,
    HubTest,
    mini_embedding,
    noise,
    write_drafter,
)
from store_harness import data_bytes, data_files, flip_bit

from tools.mock_hub.repository import Repository

SHARD = "model-00003-of-000010.safetensors"


class FullTest(HubTest):
    def test_goes_straight_to_the_drives_by_their_rates(self):
        self.assertIn(K3_COMMIT, self.setup("--full", *self.drives(a=3, b=1)))
        self.assert_complete()
        a, b = data_bytes(self.folder / "a"), data_bytes(self.folder / "b")
        self.assertAlmostEqual(a / (a + b), 0.75, delta=0.02)
        self.assertEqual(data_files(self.store), [])

    def test_running_it_again_needs_no_network(self):
        self.setup("--full")
        self.assertIn("ready", self.setup("--full", env={"HF_HUB_OFFLINE": "1"}))
        self.setup(*self.drives(a=1, b=2), "--copies", "30%", env={"HF_HUB_OFFLINE": "1"})
        self.assert_complete()

    def test_with_no_flag_it_says_what_it_chose(self):
        done = deltafin(*self.command("setup"))
        self.assertIn(b"as with --full", done.stderr)
        self.assert_complete()

    def test_a_dry_run_predicts_and_writes_nothing(self):
        shown = self.setup("--dry-run", *self.drives(a=3, b=1))
        self.assertRegex(shown, r"(?s)75\.0%.*MB to download.*first token.*tok/s")
        self.assertFalse(self.store.exists() or (self.folder / "a").exists())
        self.assertLess(self.hub.sent_bytes, MINI_BYTES / 4)

    def test_the_space_is_checked_first(self):
        # With a tensor that is never read, the listing can claim more than any drive has.
        huge = 1 << 39
        for number in range(min(99, shutil.disk_usage(self.folder).free // huge + 1)):
            file = dataclasses.replace(self.hub.repositories[K3].files[SHARD], size=huge)
            self.hub.repositories[K3].files[f"extra-{number}.bin"] = file
        self.assert_fails(1, "(?s)free some space.*--stream", *self.command("setup", "--full"))
        done = deltafin(*self.command("setup"))
        self.assertIn(b"installing as with --stream", done.stderr)
        self.assertFalse(self.store.exists())

    def test_another_repository_and_revision(self):
        source = shutil.copytree(DATA / "tiny-linear", self.folder / "linear")
        (source / "notes/ä b#?.txt").parent.mkdir()
        (source / "notes/ä b#?.txt").write_text("x")
        (source / "empty").touch()
        repository = self.hub.repositories["some/linear"] = Repository.read(source)
        repository.branches["refs/pr/1"] = "b" * 40
        command = ["some/linear", "--revision", "refs/pr/1"]
        self.assertIn("b" * 40, self.setup(*command))
        self.assert_complete(source)
        self.assertEqual(self.companions(), [])
        repository.branches["refs/pr/1"] = "c" * 40
        self.assertIn("b" * 40, self.setup(*command))
        self.assert_fails(2, "stays at that", *self.command("setup", "--revision", "main"))
        self.assert_fails(2, "holds some/linear", *self.command("setup", K3))

    def test_experts_that_span_shards(self):
        source = shutil.copytree(MINI, self.folder / "mixed")
        tensors = {}
        for path in sorted(source.glob("*.safetensors")):
            shard = path.read_bytes()
            (length,) = struct.unpack_from("<Q", shard)
            for name, entry in json.loads(shard[8 : 8 + length]).items():
                start, end = entry["data_offsets"]
                tensors[name] = entry, shard[8 + length + start : 8 + length + end]
            path.unlink()
        homes = {name: f"model-{i % 3}-of-3.safetensors" for i, name in enumerate(tensors)}
        for home in set(homes.values()):
            header, data = {}, bytearray()
            for name, (entry, values) in tensors.items():
                if homes[name] == home:
                    header[name] = {**entry, "data_offsets": [len(data), len(data) + len(values)]}
                    data += values
            text = json.dumps(header).encode()
            (source / home).write_bytes(struct.pack("<Q", len(text)) + text + data)
        (source / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
        self.hub.repositories["some/mixed"] = Repository.read(source)
        self.setup("some/mixed", "--full")
        self.assert_complete(source)

    def test_a_kill_repeats_little_of_a_large_item(self):
        size = 140_000_000
        self.hub.repositories["some/big"] = write_drafter(self.folder / "big", a=noise(size))
        command = self.command(
            "setup", "--from", MINI, "--companion", "big=some/big", "--workers", 1
        )
        process, _ = self.start_and_hold(65_000_000, *command)
        process.kill()
        process.wait()
        self.output(*command)
        self.assertLess(self.hub.sent_bytes - size, 36_000_000)
        self.assert_complete()

    def test_ctrl_c_ends_a_stalled_download(self):
        process, _ = self.start_and_hold(MINI_BYTES // 2, *self.command("setup", "--full"))
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), 130)
        self.assertIn(b"the same command goes on", process.stderr.read())
        self.assert_fails(1, "not finished", *self.run_command())
        self.assertIn(b"not finished", deltafin(*self.command("doctor")).stderr)
        self.setup(*self.drives(a=1, b=1))
        self.assert_complete()

    def test_a_shard_that_is_always_wrong_is_never_run(self):
        files = self.hub.repositories[K3].files
        flip_bit(damaged := shutil.copy(MINI / SHARD, self.folder / "damaged"), -9)
        sound, files[SHARD] = files[SHARD], dataclasses.replace(files[SHARD], path=damaged)
        done = deltafin(*self.command("setup", "--full"))
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr.decode(), f"{SHARD} does not have the hash.* tries")
        self.assert_fails(1, "not finished", *self.run_command())
        files[SHARD] = sound
        self.setup()
        self.assert_complete()

    def test_repair_refetches_a_damaged_piece(self):
        self.setup("--full")
        flip_bit(data_files(self.store)[4], 100)
        offline = deltafin(*self.command("doctor", "--repair"), env={"HF_HUB_OFFLINE": "1"})
        self.assertIn(b"HF_HUB_OFFLINE", offline.stdout)
        sent = self.hub.sent_bytes
        self.assertIn("Repaired", self.output(*self.command("doctor", "--repair")))
        self.assertLess(self.hub.sent_bytes - sent, MINI_BYTES / 20)
        self.assert_complete()


class CompanionTest(HubTest):
    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.store.rglob("dspark.*.dat"))

    def test_dspark_comes_without_its_embedding(self):
        self.setup("--stream")
        self.assertEqual(self.companions(), [])
        self.setup("--full")
        self.assertEqual(self.companions(), ["dspark"])
        self.assertLess(self.stored_bytes(), len(mini_embedding()) / 10)
        self.assert_complete()

    def test_a_downloaded_dspark_drafts(self):
        self.hub.repositories[DSPARK] = Repository.read(MINI / "dspark")
        files = self.hub.repositories[K3].files
        for name in [name for name in files if name.startswith("dspark/")]:
            del files[name]
        self.setup("--full")
        flags = ("--prompt", "The capital of France is", "--draft", "dspark")
        stats = self.run_json("--model", self.store, *flags)["stats"]
        self.assertGreater(stats["accepted"], 4 * stats["passes"])

    def test_a_dspark_from_a_repository_for_k31_does_not_draft_for_k3(self):
        name = "someone/Kimi-K3.1-Pro-DSpark"
        self.hub.repositories[name] = Repository.read(MINI / "dspark")
        self.setup("--full", "--companion", f"dspark={name}")
        done = deltafin(*self.run_command(), "--draft", "dspark", "--json")
        self.assertEqual(json.loads(done.stdout)["stats"]["drafted"], 0)
        self.assertIn(b"for Kimi K3.1 Pro, and this model is Kimi K3;", done.stderr)

    def test_an_embedding_that_is_no_copy_is_kept(self):
        other = noise(len(mini_embedding()))
        self.hub.repositories[DSPARK] = write_drafter(self.folder / "other", embed_tokens=other)
        self.setup("--full")
        self.assertGreater(self.stored_bytes(), len(other))
        self.assert_complete()

    def test_k3_does_not_wait_for_a_missing_dspark(self):
        dspark = self.hub.repositories.pop(DSPARK)
        self.assertIn(b"without DSpark", deltafin(*self.command("setup", "--full")).stderr)
        self.assert_complete()
        self.hub.repositories[DSPARK] = dspark
        self.setup()
        self.assertEqual(self.companions(), ["dspark"])

    def test_qwen(self):
        for size in ["0.6B", "1.7B"]:
            drafter = write_drafter(self.folder / size, a=noise(5000, size))
            self.hub.repositories[f"Qwen/Qwen3-{size}-Base"] = drafter
        self.setup("--full", "--include-qwen")
        self.assertEqual(self.companions(), ["qwen-large", "qwen-small", "dspark"])
        self.assert_complete()


class CacheTest(HubTest):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "huggingface/hub/models--moonshotai--Kimi-K3"
        self.snapshot = shutil.copytree(MINI, self.cache / "snapshots" / K3_COMMIT)

    def fetched(self):
        paths = [request.path for request in self.hub.requests if f"/{K3}/resolve/" in request.path]
        return {path.split("?")[0].rpartition("/")[2] for path in paths}

    def test_only_what_the_cache_lacks_is_fetched(self):
        (self.cache / "blobs").mkdir()
        digest = self.hub.repositories[K3].files[SHARD].digest
        (self.snapshot / SHARD).rename(self.cache / "blobs" / digest)
        (self.snapshot / "config.json").unlink()
        self.assertIn("on this machine already", self.setup("--full"))
        self.assertEqual(self.fetched(), {"config.json"})
        self.assert_complete()

    def test_a_damaged_file_is_passed_over(self):
        flip_bit(self.snapshot / SHARD, -9)
        self.assertIn(b"may be damaged", deltafin(*self.command("setup", "--full")).stderr)
        self.assertEqual(self.fetched(), {SHARD})
        self.assert_complete()

    def test_streaming_hashes_a_file_before_it_takes_a_part(self):
        self.setup("--stream")
        self.assertEqual(self.fetched(), set())
        shard = (self.snapshot / SHARD).read_bytes()
        (self.snapshot / SHARD).write_bytes(shard[:-300_000] + bytes(300_000))
        self.assertEqual(self.logits(), self.expected)
        self.assertEqual(self.fetched(), {SHARD})

    def test_a_damaged_header_is_passed_over(self):
        flip_bit(self.snapshot / SHARD, 8)
        self.setup("--full")
        self.assert_complete()


class ConventionTest(HubTest):
    def test_the_token_goes_only_to_the_hub(self):
        self.hub.repositories[K3].token = "hf_secret"
        (self.folder / "huggingface").mkdir()
        (self.folder / "huggingface/token").write_bytes(b"\xef\xbb\xbfhf_secret\r\n")
        done = deltafin(*self.command("setup", "--full"))
        self.assertEqual(done.returncode, 0, done.stderr)
        seen = {(request.is_for_hub, request.authorization) for request in self.hub.requests}
        self.assertEqual(seen, {(True, "Bearer hf_secret"), (False, None)})
        written = [path.read_bytes() for path in self.store.rglob("*") if path.is_file()]
        self.assertNotIn(b"hf_secret", b"".join([done.stdout, done.stderr, *written]))

    def test_refusals_name_their_cause(self):
        self.hub.repositories["some/gated"] = Repository({}, token="hf_right")
        self.hub.repositories["some/empty"] = Repository({})
        self.hub.repositories["some/llama"] = write_drafter(self.folder / "llama", a=noise(8))
        for status, phrase, environment, *args in [
            (1, "gated.*set HF_TOKEN", {}, "some/gated"),
            (1, r"gated.*your token's account.*\*\*\*", {"HF_TOKEN": "hf_wrong"}, "some/gated"),
            (1, "does not exist, or is private", {}, "no/such"),
            (1, "no such revision", {}, "--revision", "nope"),
            (1, "no model.safetensors", {}, "some/empty"),
            (1, "model_type", {}, "some/llama"),
            (2, "not a repository.*--from", {}, "../folder"),
            (2, "HF_HUB_OFFLINE", {"HF_HUB_OFFLINE": "True"}),
            (2, "HF_ENDPOINT", {"HF_ENDPOINT": "mirror.example"}),
            (2, "not one word", {"HF_TOKEN": "hf_wrong\r\nX-Other: 1"}),
            (2, "either --full or --stream", {}, "--full", "--stream"),
            (2, "made from a checkpoint", {}, "--from", "mini", "--stream"),
            (2, "--move", {}, "--move"),
            (2, "NAME=REPOSITORY", {}, "--companion", "index=some/llama"),
        ]:
            with self.subTest(phrase):
                command = self.command("setup", *args)
                message = self.assert_fails(status, phrase, *command, env=environment)
                self.assertNotIn("hf_wrong", message)
                self.assertFalse(self.store.exists())

    def test_names_cannot_leave_the_store(self):
        files = self.hub.repositories[K3].files
        for name in ["../out.json", "a/../../out", f"{self.folder}/out", "a\\b", "a\x1b[2J", "."]:
            with self.subTest(name):
                self.hub.repositories[K3] = Repository({**files, name: files["config.json"]})
                self.assert_fails(1, "not a safe name", *self.command("setup"))
                self.assertFalse(self.store.exists())

    def test_a_signed_url_is_reused_until_it_expires(self):
        def resolves():
            return sum(r.is_for_hub and r.path.endswith(SHARD) for r in self.hub.requests)

        self.setup("--stream", "--workers", 1)
        self.assertEqual(resolves(), 1)

        def expire():
            self.hub.signature += len(self.hub.requests) % 3 == 0
            return True

        self.hub.before_block = expire
        self.setup("--full", "--workers", 1)
        self.assert_complete()

    def test_a_proxy_is_used(self):
        # The mock answers a request for a whole URL as it does one for its path.
        self.setup("--stream", env={"HTTP_PROXY": self.hub.url})
        self.assertTrue(all(request.path.startswith("http://") for request in self.hub.requests))
        self.hub.requests.clear()
        self.setup("--full", env={"HTTP_PROXY": self.hub.url, "NO_PROXY": "127.0.0.1"})
        self.assertTrue(all(request.path.startswith("/") for request in self.hub.requests))
