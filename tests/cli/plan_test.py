import json
import os
import re
import shutil
from unittest import mock

from harness import DATA, TINY, ProgramTest, deltafin

GB = 10**9


class PlanTest(ProgramTest):
    def plan(self, *args):
        return json.loads(self.output("plan", "--json", *args))

    def drive(self, name, gb_s):
        return "--drive", f"{self.folder / name}:{gb_s}"

    def config_only(self, checkpoint):
        folder = self.folder / "config only"
        folder.mkdir(exist_ok=True)
        shutil.copy(checkpoint / "config.json", folder)
        return folder

    def test_plans_k3_with_no_model_and_more_ram_than_there_is(self):
        plan = self.plan(
            "--device", "cpu", "--ram", "128G", *self.drive("a", 12), *self.drive("b", 6)
        )
        self.assertEqual((plan["layers"], plan["experts"]), (93, 82432))
        self.assertAlmostEqual(plan["checkpoint_bytes"] / 1e12, 1.56, delta=0.005)
        self.assertLess(plan["disk_bytes"], 0.96 * plan["checkpoint_bytes"])

        ram = plan["memory"]["ram"]
        self.assertEqual(plan["streamed_spine_bytes"], 0)
        self.assertAlmostEqual(ram["spine_bytes"] / GB, 84, delta=1)
        used = sum(ram[f"{part}_bytes"] for part in ("spine", "expert", "transit", "other"))
        self.assertTrue(127.9 * GB < used <= 128 * GB, used)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_further_hosts_gain_by_their_overlap_and_their_link(self):
        def plan(*flags):
            rig = ("--device", "cpu", "--ram", "128G", "--expert-cache", 0, *self.drive("a", 0.01))
            return self.plan(*rig, *flags)

        alone, four, overlapping = plan(), plan("--hosts", 4), plan("--hosts", 4, "--homes", 4)
        for other, gain in [(four, 2.6), (overlapping, 4)]:
            reads_s = other["token"]["expert_reads_s"]
            self.assertAlmostEqual(alone["token"]["expert_reads_s"] / reads_s, gain, delta=0.06)
        self.assertLess(four["disk_bytes"], 0.31 * alone["disk_bytes"])
        rows = 92 * (12 + 3)
        self.assertAlmostEqual(overlapping["token"]["network_bytes"], rows * 14336, delta=1000)
        slow = self.plan("--device", "cpu", *self.drive("a", 100), "--hosts", 4, "--link", 0.001)
        self.assertEqual(slow["limit"], "network")
        self.assert_fails(
            2,
            "--homes 3 is more than --hosts 2",
            "plan",
            "--model",
            TINY,
            "--hosts",
            2,
            "--homes",
            3,
        )

    def test_a_spine_that_does_not_fit_is_streamed_and_binds(self):
        plan = self.plan("--device", "cpu", "--ram", "32G", *self.drive("a", 0.001))
        self.assertEqual((plan["limit"], plan["memory"]["ram"]["experts"]), ("spine_reads", 0))
        self.assertGreater(plan["streamed_spine_bytes"], 52 * GB)
        self.assertEqual(plan["expert_form"], "coded")
        self.assertAlmostEqual(plan["streamed_expert_bytes"] / GB, 22.3, delta=0.1)
        self.assertIsNone(plan["memory"]["ram"]["cap_reason"])
        self.assertLess(plan["max_context"], 2**20)

    def test_a_config_alone_gives_the_size_of_its_checkpoint_and_store(self):
        for checkpoint in (TINY, DATA / "tiny-linear"):
            with self.subTest(checkpoint.name):
                real = self.plan("--model", checkpoint)
                plan = self.plan("--model", self.config_only(checkpoint), *self.drive("a", 1))
                self.assertEqual((real["source"], plan["source"]), ("checkpoint", "future_store"))
                self.assertEqual(plan["checkpoint_bytes"], real["checkpoint_bytes"])

    def test_drives_share_by_their_rates(self):
        plan = self.plan("--model", "mini", *self.drive("a", 3), *self.drive("b", 1))
        first, second = (drive["bytes"] for drive in plan["drives"])
        self.assertAlmostEqual(first / second, 3, delta=0.01)
        self.assertAlmostEqual(plan["read_gb_s"], 4)
        self.assertEqual(plan["lacking_disk_bytes"], 0)

    def noted(self, phrase, *flags):
        """The plan, which says that in text and in JSON."""
        for mode in ((), ("--json",)):
            done = deltafin("plan", "--model", "mini", *flags, *mode)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertRegex(done.stderr.decode(), phrase)
        plan = json.loads(done.stdout)
        self.assertRegex("\n".join(plan["notes"]), phrase)
        return plan

    def test_says_that_vram_is_not_used_without_a_gpu(self):
        with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
            self.noted("--vram is not used.*only where it can be timed", "--vram", "24G")
        self.assertEqual(self.plan("--model", "mini")["notes"], [])

    def test_one_disk_that_is_given_twice_is_counted_once(self):
        drives = ("--drive", self.folder / "a", "--drive", self.folder / "b")
        plan = self.plan("--model", "mini", *drives)
        self.assertEqual([drive["rate"] for drive in plan["drives"]], ["shared", "shared"])
        self.assertEqual([drive["same_disk_as"] for drive in plan["drives"]], [None, 0])
        self.assertRegex(plan["notes"][0], "b is on the same disk as .*a; its rate is counted once")

    def test_stated_rates_on_one_disk_are_added_with_a_note(self):
        plan = self.noted("same disk .* adds up", *self.drive("a", 3), *self.drive("b", 1))
        self.assertAlmostEqual(plan["read_gb_s"], 4)

    def test_a_store_is_planned_for_as_it_lies_or_on_other_drives(self):
        store = self.folder / "store"
        drives = (*self.drive("a", 3), *self.drive("b", 1))
        # The miniature's experts are little more than a block, and so cannot be shared 3 to 1.
        source = DATA / "tiny-linear"
        self.output("setup", "--from", source, "--model", store, "--workers", 1, *drives)
        plan = self.plan("--model", store)
        self.assertEqual(plan["source"], "store")
        self.assertEqual([drive["gb_s"] for drive in plan["drives"]], [3, 1])
        self.assertTrue(3 < plan["read_gb_s"] <= 4, plan["read_gb_s"])
        # Equal rates leave the drive with three quarters of the bytes to set the pace.
        paced = self.plan("--model", store, "--pace", 0.3)
        self.assertAlmostEqual(paced["read_gb_s"], 0.4, delta=0.05)
        moved = self.plan("--model", store, *self.drive("c", 7))
        self.assertEqual((moved["source"], round(moved["read_gb_s"])), ("future_store", 7))

    def test_foretells_whether_a_budget_cuts_the_prompt(self):
        tokens = 1000
        refusal = deltafin("plan", "--model", TINY, "--prompt-tokens", tokens, "--ram", "1M").stderr
        least_mb = float(re.search(rb"at least ([\d.]+) MB", refusal)[1])
        for ram, is_cut in ((f"{least_mb}M", True), ("1G", False)):
            flags = ("--model", TINY, "--ram", ram)
            plan = self.plan(*flags, "--prompt-tokens", tokens)
            run = self.run_json(*flags, "--prompt-ids", ",".join("1" * tokens), "--max-new", 1)
            self.assertEqual(plan["prompt_passes"] > 1, is_cut)
            self.assertEqual(run["stats"]["passes"] > 1, is_cut)

    def test_slow_drives_bind_until_the_experts_are_cached(self):
        flags = ("--model", "mini", "--pace", 0.0001)
        uncached = self.plan(*flags, "--expert-cache", 0)
        self.assertEqual((uncached["limit"], uncached["cache_hit_rate"]), ("expert_reads", 0))
        self.assertEqual(uncached["drives"][0]["rate"], "paced")
        cached = self.plan(*flags)
        self.assertEqual((cached["limit"], cached["cache_hit_rate"]), ("compute", 1))

    def test_the_text_names_each_figure_and_a_lossy_spine(self):
        text = self.output("plan", "--model", "mini", "--spine", "int8")
        for phrase in ("lossy", "RAM", "drives", "up to 1024 tokens", "tok/s", "limited by"):
            self.assertIn(phrase, text)

    def test_refuses_what_cannot_be_planned(self):
        for status, phrase, *flags in [
            (2, "--context 2000 is more than .* at most 1024", "--context", 2000),
            (2, "does not fit --context 10", "--context", 10, "--prompt-tokens", 20),
            (2, "--pace has 2 rates for 1 drive", "--pace", "1,2"),
            (1, "raise --ram to at least", "--ram", "1M"),
        ]:
            self.assert_fails(status, phrase, "plan", "--model", "mini", *flags)
        self.assert_fails(1, "has no config.json", "plan", "--model", self.folder)

    def test_run_refuses_rates_that_do_not_fit_the_drives(self):
        flags = ("--model", "mini", "--prompt", "a", "--pace", "1,2")
        self.assert_fails(2, "--pace has 2 rates for 1 drive", "run", *flags)
