"""Signed ranges, tokens, mirrors, and what replies say about their bytes."""

import dataclasses
import shutil
from collections import Counter

from harness import deltafin
from hub_harness import K3, MINI, MINI_BYTES, HubTest, noise, write_drafter
from store_harness import flip_bit

from tools.mock_hub.manners import FACTS, Manners
from tools.mock_hub.repository import HubFile

STALE = {"HF_TOKEN": "hf_stale"}


class RangeTest(HubTest):
    def resolves(self):
        paths = (r.path for r in self.hub.requests if "/resolve/" in r.path and r.is_for_hub)
        return Counter(path for path in paths if path.endswith(".safetensors"))

    def test_a_shard_is_resolved_once_and_with_no_range(self):
        for binds_ranges in [True, False]:
            with self.subTest(binds_ranges):
                shutil.rmtree(self.store, ignore_errors=True)
                self.hub.requests.clear()
                self.hub.manners = Manners(binds_ranges)
                self.setup("--full")
                self.assertEqual(max(self.resolves().values()), 1)
                ranged = [r.path for r in self.hub.requests if r.range]
                self.assertTrue(all(path.startswith("/files/") for path in ranged))
                self.assertEqual(self.logits(), self.expected)

    def test_a_mirror_that_defers_to_the_hub(self):
        self.hub.manners = Manners(mirror="chain")
        self.setup("--stream")
        self.assertEqual(self.logits(), self.expected)
        self.hub.requests.clear()
        self.setup("--full")
        self.assertLessEqual(max(self.resolves().values()), 2)
        self.assertFalse([r for r in self.hub.requests if "range=" in r.path])
        self.assert_complete()

    def test_a_mirror_that_sends_the_whole_file_is_stopped(self):
        size = 60_000_000
        self.hub.repositories["some/big"] = write_drafter(self.folder / "big", a=noise(size))
        self.hub.manners = Manners(mirror="direct")
        self.setup("--from", MINI, "--companion", "big=some/big")
        self.assertLess(self.hub.sent_bytes, size * 1.5)
        bare = [r for r in self.hub.requests if r.path.endswith(".safetensors") and not r.range]
        self.assertEqual(len(bare), 1)
        self.assert_complete()


class TokenTest(HubTest):
    def setUp(self):
        super().setUp()
        self.hub.manners = Manners(stale_tokens=["hf_stale"])

    def assert_goes_on_without(self, source, *args, **options):
        self.hub.requests.clear()
        done = deltafin(*args, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stderr.decode().count(f"without the token in {source}"), 1)
        self.assertNotIn(b"hf_stale", done.stderr)

    def test_a_stale_token_is_dropped_with_one_notice(self):
        self.assert_goes_on_without("HF_TOKEN", *self.command("setup", "--stream"), env=STALE)
        self.assertEqual(sum(r.authorization is not None for r in self.hub.requests), 1)
        (self.folder / "huggingface").mkdir()
        file = self.write("huggingface/token", b"hf_stale\n")
        self.assert_goes_on_without(file, *self.run_command())
        self.assert_goes_on_without(file, *self.command("setup", "--full"))
        self.assert_complete()

    def test_a_closed_repository_names_the_stale_token(self):
        self.setup("--stream")
        self.hub.repositories[K3].token = "hf_right"
        refused = ".*the token in HF_TOKEN was refused"
        done = deltafin(*self.run_command(), env=STALE)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr.decode(), "gated" + refused)
        shutil.rmtree(self.store)
        self.assert_fails(1, "gated" + refused, *self.command("setup"), env=STALE)
        self.assert_fails(1, "private" + refused, *self.command("setup", "no/such"), env=STALE)

    def test_so_does_a_listing_that_hides_its_digests(self):
        files = self.hub.repositories[K3].files
        files["config.json"] = dataclasses.replace(files["config.json"], digest="*" * 40)
        done = deltafin(*self.command("setup"), env=STALE)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr.decode(), "gated.*the token in HF_TOKEN was refused")

    def test_the_token_can_be_turned_off(self):
        off = {"HF_TOKEN": "hf_right", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        self.hub.repositories[K3].token = "hf_right"
        self.assert_fails(1, "gated.*HF_HUB_DISABLE_IMPLICIT", *self.command("setup"), env=off)
        self.assertEqual({request.authorization for request in self.hub.requests}, {None})


class OtherBytesTest(HubTest):
    def other_shards(self, extra=b""):
        """Their experts differ, and their headers do not."""
        shards = {}
        for path in MINI.glob("*.safetensors"):
            other = self.write(f"{len(extra)} {path.name}", path.read_bytes() + extra)
            flip_bit(other, -300_000)
            shards[path.name] = HubFile.read(other)
        return shards

    def each_mirror(self):
        """Each one shows in a single header that it has other bytes."""
        repository = self.hub.repositories[K3]
        flipped, longer = self.other_shards(), self.other_shards(b"more")
        repository.other_commit = "b" * 40
        for header, mirror, files in [
            ("X-Repo-Commit", None, flipped),
            ("X-Repo-Commit", "direct", flipped),
            ("X-Linked-Etag", None, flipped),
            ("X-Linked-Etag", "chain", flipped),
            ("X-Linked-Size", None, longer),
            ("Content-Range", None, longer),
            ("ETag", "direct", flipped),
            ("ETag", "relay", flipped),
            ("ETag", None, flipped),
        ]:
            repository.other_files = files
            self.hub.manners = Manners(mirror=mirror, omitted_headers=set(FACTS) - {header})
            yield mirror, f"other (bytes|commit).*its {header} .*HF_ENDPOINT"

    def test_setup_stores_nothing(self):
        for mirror, phrase in self.each_mirror():
            with self.subTest(phrase, mirror=mirror):
                shutil.rmtree(self.store, ignore_errors=True)
                self.assert_fails(1, phrase, *self.command("setup", "--stream"))
                self.assertFalse(self.store.exists())

    def test_a_streamed_store_takes_nothing(self):
        self.hub.manners = Manners(binds_ranges=False)
        self.setup("--stream")
        census = self.census()
        for mirror, phrase in self.each_mirror():
            with self.subTest(phrase, mirror=mirror):
                for command in [self.run_command(), self.command("warm", "--fetch", 9)]:
                    done = deltafin(*command)
                    self.assertEqual(done.returncode, 1, done.stdout)
                    self.assertRegex(done.stderr.decode(), phrase)
                    self.assertNotIn(b"trying again", done.stderr)
                self.assertEqual(self.census(), census)

    def test_a_file_that_changes_after_it_was_resolved(self):
        self.hub.manners = Manners(mirror="direct")
        self.setup("--stream")
        command = self.command("setup", "--full", "--workers", 1)
        process, go_on = self.start_and_hold(MINI_BYTES // 4, *command)
        self.hub.repositories[K3].other_files = self.other_shards()
        go_on.set()
        self.assertEqual(process.wait(), 1)
        self.assertIn(b"its ETag is", process.stderr.read())

    def test_no_honest_etag_is_refused(self):
        for manners in [
            Manners(content_etag="md5"),
            Manners(omitted_headers=set(FACTS) - {"ETag"}),
            Manners(omitted_headers=FACTS),
            Manners(mirror="relay", content_etag="xet"),
            Manners(mirror="relay", content_etag="md5"),
        ]:
            with self.subTest(manners):
                shutil.rmtree(self.store, ignore_errors=True)
                self.hub.manners = manners
                self.setup("--stream")
                self.hub.requests.clear()
                self.assertEqual(self.logits(), self.expected)
                listings = [r for r in self.hub.requests if r.path.endswith("?recursive=true")]
                self.assertLessEqual(len(listings), 1)
