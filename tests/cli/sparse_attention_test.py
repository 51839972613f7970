"""K3.1 through the program: every way of running it gives the same bytes."""

import json

from checkpoints import make_tiny_k31
from harness import ProgramTest
from ranks_harness import run_job
from seeing_mini import FIRST, SECOND


class SparseAttentionTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.model = make_tiny_k31(self.folder / "model")
        self.case = json.loads((self.model / "expected.json").read_text())["cases"]["p300"]
        self.logits = self.folder / "logits"

    def flags(self, ids):
        return "--prompt-ids", ",".join(map(str, ids)), "--max-new", 12, "--logits-out", self.logits

    def go(self, ids, *flags, model=None, **options):
        report = self.run_json("--model", model or self.model, *self.flags(ids), *flags, **options)
        self.stats = report["stats"]
        return report["ids"], self.logits.read_bytes()

    def test_with_drafts(self):
        # The benchmark fails if its arms' logits differ.
        command = ("benchmark", "model", "--model", self.model, "--runs", 1, "--json")
        lengths = ("--prompt-tokens", 36, "--max-new", 40)
        arms = ("--arm", "", "--arm", "--acceptance 0.6 --draft-width 5")
        run = json.loads(self.output(*command, *lengths, *arms))["arms"][1]
        self.assertGreater(run["drafted"], run["accepted"])
        self.assertGreater(run["accepted"], 0)

    def test_from_a_saved_prefix(self):
        ids = self.case["input_ids"]
        whole = self.go(ids)
        self.assertEqual(whole[0], self.case["greedy_ids"])
        for length in (30, 270):  # Keys are needed from before the indexer first chooses.
            cache = ("--cache-dir", self.folder / str(length))
            self.go(ids[:length], *cache, prefixes=True)
            self.assertEqual(self.go(ids, *cache, prefixes=True), whole)
            self.assertGreaterEqual(self.stats["cached_tokens"], min(length, 256))

    def test_from_stores_on_two_hosts(self):
        ids = self.case["input_ids"][:70]
        stores = [self.folder / "first", self.folder / "second"]
        for store, share in zip(stores, ("1/2", "2/2"), strict=True):
            self.output("setup", "--model", store, "--from", self.model, "--share", share)
        done = run_job(stores, "run", "--no-prefix-cache", *self.flags(ids))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.logits.read_bytes(), self.go(ids)[1])

    def test_with_images_it_is_k3_until_it_must_choose(self):
        tiny = json.loads((FIRST.parent / "expected.json").read_text())["cases"]["two_images"]
        ids = tiny["input_ids"] + self.case["input_ids"][:30]
        images = ("--image", FIRST, "--image", SECOND)
        _, sparse = self.go(ids, *images)
        self.assertGreater(self.stats["prompt_tokens"], 48)
        _, dense = self.go(ids, *images, model=FIRST.parent)
        self.assertNotEqual(sparse, dense)
        config = json.loads((self.model / "config.json").read_text())
        config["text_config"]["dsa_config"]["index_topk"] = self.stats["prompt_tokens"] + 11
        (self.model / "config.json").write_text(json.dumps(config))
        self.assertEqual(self.go(ids, *images)[1], dense)
