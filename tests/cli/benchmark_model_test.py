import json
import os
import shlex
import signal
import subprocess
import sys
import unittest
from collections import defaultdict
from itertools import pairwise

from harness import PROGRAM, TINY, ProgramTest

BENCHMARK = ("benchmark", "model", "--model", TINY, "--max-new", 5)


class BenchmarkModel(ProgramTest):
    def test_arms_differ_by_their_flags_and_save_nothing(self):
        record, cache = self.folder / "record.json", self.folder / "cache"
        arms = ("--arm", "--expert-cache 0 --pace 0.5", "--arm", "--threads 1 --prompt-tokens 3")
        flags = (*BENCHMARK, *arms, "--record", record, "--cache-dir", cache)
        self.assertIn("decoding, tok/s", self.output(*flags))
        self.assertFalse(cache.exists())

        report = json.loads(record.read_text())
        self.assertEqual(shlex.split(report["command"]), ["deltafin", *map(str, flags)])
        self.assertTrue(report["same_tokens"])
        self.assertIn("emulated drives", report["label"])
        uncached, cached = report["arms"]
        self.assertEqual((uncached["runs"], uncached["new_tokens"]), (3, 5))
        self.assertEqual((uncached["prompt_tokens"], cached["prompt_tokens"]), (8, 3))
        self.assertGreater(cached["token"]["cache_hit_rate"], 0)
        self.assertEqual(uncached["expert_form"], "plain")
        token = uncached["token"]
        self.assertEqual((token["cache_hit_rate"], token["cpu_share"]), (0, 1))
        self.assertAlmostEqual(token["roof_s"], token["needed_bytes"] / 0.5e9)
        self.assertAlmostEqual(sum(token["time_s"].values()), token["seconds"]["median"])

    def test_one_token_has_no_decoding(self):
        flags = ("--arm", "--max-new 1", "--runs", 1, "--json")
        (arm,) = json.loads(self.output(*BENCHMARK, *flags))["arms"]
        self.assertEqual((arm["runs"], arm["decode_tok_s"], arm["token"]), (1, None, None))

    def test_a_measuring_child_ends_with_its_parent(self):
        timeline = self.folder / "timeline"
        os.mkfifo(timeline)
        slowly = ("--pace", "0.001", "--expert-cache", "0", "--max-new", "900")
        command = [PROGRAM, "benchmark", "model", "--model", TINY, *slowly, "--timeline", timeline]
        for number in (signal.SIGKILL, signal.SIGTERM):
            parent = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            self.addCleanup(parent.kill)
            # Only the child opens the timeline, and would complete it after minutes.
            with timeline.open("rb") as held_by_child:
                parent.send_signal(number)
                self.assertEqual(parent.wait(), -number)
                self.assertRaises(json.JSONDecodeError, json.load, held_by_child)

    def test_refusals(self):
        for status, phrase, *flags in (
            (2, "--arm '--fast'", "--arm", "--fast"),
            (2, "--ram: ", "--arm", "--ram lots"),
            (2, "not both", "--rig", self.folder),
            (2, "--layers is for --rig", "--layers", 4),
            (2, "--routes is for --rig", "--arm", "--routes varied"),
            (2, "neither chat nor varied", "--routes", "random"),
            (2, "--experts is for --rig", "--arm", "--experts coded"),
            (2, "--experts is for --rig", "--experts", "auto"),
            (2, "--arch is for --rig", "--arch", "k3.1"),
            (2, "auto, coded and plain", "--experts", "zipped"),
            (2, "2 sizes", "--arm", "--vram 1G,2G"),
            (2, "2 rates for 1 drive", "--arm", "--pace 1,2"),
            (2, "context", "--prompt-tokens", 10**9),
            (1, "cannot write", "--record", self.folder / "no" / "record"),
        ):
            with self.subTest(flags):
                self.assert_fails(status, phrase, *BENCHMARK, *flags)
        self.assert_fails(1, "not a folder", "benchmark", "model", "--rig", self.folder / "no")
        self.assert_fails(2, "see deltafin benchmark model --help", *BENCHMARK, "--bad")


class Timeline(ProgramTest):
    def test_it_has_every_pass_and_layer_and_no_spans_overlap(self):
        path = self.folder / "timeline.json"
        self.output(
            "run", "--model", TINY, "--prompt-ids", "1,2", "--max-new", 3, "--timeline", path
        )
        events = json.loads(path.read_text())
        tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        rows, names = defaultdict(list), defaultdict(list)
        for span in (event for event in events if event["ph"] == "X"):
            rows[span["tid"]].append(span)
            names[tracks[span["tid"]]].append(span["name"])
        self.assertEqual(names["passes"], ["rows: 2", "rows: 1", "rows: 1"])
        self.assertEqual(names["layers"], [f"layer {n}" for n in range(9)] * 3)
        self.assertLessEqual({"spine", "experts"}, set(names["time"]))
        self.assertLessEqual({"needed", "ahead"}, set(names["drive 1"]))
        for spans in rows.values():
            for earlier, later in pairwise(spans):
                self.assertLessEqual(earlier["ts"] + earlier["dur"], later["ts"])

    @unittest.skipIf(sys.platform == "darwin", "it has no /dev/full")
    def test_a_full_disk_is_reported(self):
        flags = ("--model", TINY, "--prompt-ids", "1", "--max-new", 1, "--json")
        self.assert_fails(1, "cannot write /dev/full", "run", *flags, "--timeline", "/dev/full")
