import json
import re

from harness import ProgramTest, deltafin

GB = 10**9
PRESETS = ("m5-max-128", "m1-max-64", "rtx-4090-128", "rtx-5090-128", "strix-halo-128", "dgx-spark")
CARD = {"name": "card", "size": "24GiB", "gb_s": 1000, "f32_tflops": 80, "link_gb_s": 31.5}
DESKTOP = {
    "ram": {"size": "128GiB", "gb_s": 180},
    "cpu": {"name": "cores", "f32_tflops": 4},
    "gpus": [CARD],
    "drives": [{"gb_s": 7}, {"gb_s": 7}],
}


class PlanMachineTest(ProgramTest):
    def file(self, machine):
        path = self.folder / "machine.json"
        path.write_text(machine if isinstance(machine, str) else json.dumps(machine))
        return path

    def plan(self, machine, *flags):
        name = machine if machine in PRESETS else self.file(machine)
        return json.loads(self.output("plan", "--json", "--machine", name, *flags))

    def test_each_preset_has_sources_and_is_projected_for_k3(self):
        for name in PRESETS:
            with self.subTest(name):
                plan = self.plan(name, "--experts", "plain")
                self.assertEqual((plan["projection"], plan["layers"]), (True, 93))
                self.assertTrue(plan["machine"]["sources"] and plan["machine"]["assumed"])
                # No token is faster than the drives bring its bytes.
                streamed = plan["streamed_spine_bytes"] + plan["streamed_expert_bytes"]
                roof = plan["read_gb_s"] * GB / streamed
                self.assertTrue(0.5 * roof < plan["decode_tok_s"] < roof, plan["decode_tok_s"])

    def test_a_printed_preset_gives_the_same_text_which_is_labelled(self):
        path = self.file(self.output("plan", "--machine", "rtx-4090-128", "--print-machine"))
        text = self.output("plan", "--machine", path)
        self.assertEqual(text, self.output("plan", "--machine", "rtx-4090-128"))
        self.assertRegex(text, r"^projection +for GeForce RTX 4090")
        for phrase in (r"the CPU multiplies \d+%", "projected, if you add", "sources", "assumed"):
            self.assertRegex(text, phrase)

    def test_measured_rates_repeat_the_plan_that_printed_them(self):
        flags = ("--device", "cpu", "--ram", "100G", "--drive", f"{self.folder}/a:5")
        text = self.output("plan", "--json", *flags)
        here, again = json.loads(text), self.plan(text)
        self.assertEqual((here["projection"], again["projection"]), (False, True))
        self.assertEqual(here["memory"], again["memory"])
        for key in ("decode_tok_s", "first_token_s"):
            self.assertAlmostEqual(again[key] / here[key], 1, delta=1e-4)
        other_spine = ("plan", "--machine", self.file(text), "--spine", "int8")
        self.assert_fails(2, "not measured for these weights", *other_spine)

    def test_k31_has_a_wider_cache_and_is_faster_only_in_a_long_context(self):
        def plan_both(context):
            flags = ("--device", "cpu", "--experts", "plain", "--context", context)
            return [self.plan(DESKTOP, *flags, *model) for model in ((), ("--model", "k3.1"))]

        short, long = plan_both(2048), plan_both(2048 + 2**17)
        k3, k31 = short
        self.assertEqual(k3["model_name"], "deltafin-kimi-k3")
        self.assertEqual(k31["model_name"], "deltafin-kimi-k3.1-pro")
        indexer_bytes = 2 * (4096 * 1536 + (128 + 32) * 7168 + 2 * 128)
        self.assertEqual(k31["checkpoint_bytes"] - k3["checkpoint_bytes"], 24 * indexer_bytes)
        self.assertTrue(1 < k31["token"]["compute_s"] / k3["token"]["compute_s"] < 1.01)

        def growth(figure):
            return [figure(late) - figure(early) for early, late in zip(short, long, strict=True)]

        dense, sparse = growth(lambda plan: plan["memory"]["ram"]["other_bytes"])
        self.assertAlmostEqual((sparse - dense) / 2**17, 24 * 128 * 4, delta=100)
        dense, sparse = growth(lambda plan: plan["token"]["compute_s"])
        self.assertTrue(0 < sparse < dense / 10, (sparse, dense))

    def test_the_indexers_rate_is_measured_for_k31_before_it_is_installed(self):
        flags = ("--model", "k3.1", "--device", "cpu", "--ram", "100G", "--context", 2**17)
        here = json.loads(self.output("plan", "--json", *flags, "--pace", 5))
        self.assertEqual((here["source"], here["model"]), ("future_store", ""))
        self.assertTrue(here["drives"][0]["path"].endswith("store-k3.1"))
        machine = here["machine"]
        flags += ("--experts", here["expert_form"])
        again = self.plan(machine, *flags)
        self.assertAlmostEqual(again["decode_tok_s"] / here["decode_tok_s"], 1, delta=1e-4)
        machine["cpu"]["measured"]["indexer_gmac_s"] /= 100
        self.assertLess(self.plan(machine, *flags)["decode_tok_s"], 0.99 * again["decode_tok_s"])

    def test_the_cpu_and_the_card_together_beat_either(self):
        both = self.plan(DESKTOP)
        card = self.plan(DESKTOP, "--device", "cuda", "--cpu-share", "off")
        self.assertEqual((both["device"], card["device"]), ("card + cores", "card"))
        self.assertTrue(0.2 < both["cpu_share"] < 0.8, both["cpu_share"])
        self.assertEqual((card["cpu_share"], card["limit"]), (0, "uploads"))
        for alone in (card, both["slower_devices"][0]):
            self.assertGreater(both["decode_tok_s"], 1.1 * alone["decode_tok_s"])
        paced = self.plan(DESKTOP, "--device", "cuda", "--pace-link", 5)
        self.assertGreater(paced["cpu_share"], both["cpu_share"])

    def test_a_token_is_no_faster_than_ram_delivers_its_weights_and_reads(self):
        plan = self.plan("rtx-5090-128")
        experts = 25.8 * GB
        traffic = plan["memory"]["ram"]["spine_bytes"] + experts + 2 * plan["streamed_expert_bytes"]
        self.assertLess(plan["decode_tok_s"] * traffic, 1.05 * 0.8 * 89.6 * GB)

    def test_several_gpus_hold_the_spine_between_them(self):
        machine = DESKTOP | {"gpus": [CARD, CARD]}
        plan = self.plan(machine, "--vram", "50G,60G", "--ram", "20G")
        first, second = plan["memory"]["gpus"]
        self.assertEqual((first["budget_bytes"], second["budget_bytes"]), (50 * GB, 60 * GB))
        self.assertAlmostEqual((first["spine_bytes"] + second["spine_bytes"]) / GB, 85, delta=1)
        self.assertEqual((plan["memory"]["vram"], plan["memory"]["ram"]["spine_bytes"]), (first, 0))
        self.assertEqual(self.plan(machine, "--device", "vulkan:1")["device"], "card + cores")

    def test_a_weak_further_gpu_is_left_out(self):
        weak = {"name": "weak", "kind": "unified", "f32_tflops": 0.05}
        self.assertEqual(self.plan(DESKTOP | {"gpus": [CARD, weak]})["device"], "card + cores")

    def test_a_file_from_windows_gives_the_same_plan(self):
        saved = "\ufeff" + json.dumps(DESKTOP, indent=2).replace("\n", "\r\n")
        self.assertEqual(self.plan(saved), self.plan(DESKTOP))

    def test_a_unified_gpu_caps_the_only_budget(self):
        plan = self.plan("m1-max-64", "--ram", "60G", "--vram", "8G")
        self.assertEqual(plan["memory"]["gpus"], [])
        self.assertEqual(plan["memory"]["ram"]["budget_bytes"], 52_800_000_000)
        self.assertRegex(plan["notes"][0], "--vram is not used, because this GPU computes from RAM")

    def test_drives_need_no_folder_and_a_small_one_holds_less(self):
        plan = self.plan("dgx-spark", "--drive", "fast:14:500G", "--drive", "slow:7")
        fast, slow = plan["drives"]
        self.assertEqual(
            (fast["path"], fast["bytes"], slow["free_bytes"]), ("fast", 500 * GB, None)
        )
        self.assertAlmostEqual(plan["read_gb_s"], 7 * plan["disk_bytes"] / slow["bytes"], places=3)
        short = self.plan("dgx-spark", "--drive", "only:7:1T")
        self.assertAlmostEqual(
            short["lacking_disk_bytes"], short["disk_bytes"] - 1000 * GB, delta=2
        )

    def test_each_upgrade_is_the_plan_of_the_upgraded_machine(self):
        def row(add, **fields):
            return next(
                row for row in upgrades if row["add"] == add and fields.items() <= row.items()
            )

        budgets = ("--ram", 100 * GB, "--vram", 20 * GB)
        # An upgrade leaves the experts' form as it is.
        coded = ("--experts", "coded")
        upgrades = self.plan(DESKTOP, *budgets, *coded)["upgrades"]
        for upgrade, machine, flags in [
            (row("drives", drives=1), DESKTOP | {"drives": 3 * [{"gb_s": 7}]}, budgets),
            (row("ram", memory_bytes=2**36), DESKTOP, ("--ram", 100 * GB + 2**36, *budgets[2:])),
            (row("vram", memory_bytes=2**33), DESKTOP, (*budgets[:3], 20 * GB + 2**33)),
            (row("gpu"), DESKTOP | {"gpus": [CARD, CARD]}, budgets),
        ]:
            plan = self.plan(machine, *flags, *coded)
            for key in ("decode_tok_s", "first_token_s"):
                self.assertAlmostEqual(upgrade[key] / plan[key], 1, places=6, msg=upgrade)

    def test_a_long_prompt_takes_about_the_larger_of_its_reads_and_its_arithmetic(self):
        flags = ("--device", "cuda", "--vram", "80G", "--ram", "48G", "--prompt-tokens", 16384)
        prompt = self.plan(DESKTOP, *flags)["prompt"]
        larger = max(prompt["compute_s"], prompt["expert_reads_s"] + prompt["spine_reads_s"])
        self.assertTrue(1 <= prompt["seconds"] / larger < 1.1, prompt)

    def test_further_hosts_are_like_the_machine(self):
        alone, four = self.plan(DESKTOP), self.plan(DESKTOP, "--hosts", 4)
        self.assertLess(four["token"]["expert_reads_s"], alone["token"]["expert_reads_s"] / 3)

    def test_names_the_fault_in_a_file(self):
        for phrase, machine in [
            ("line 1", '{"ram": }'),
            ("must be a JSON object", "[]"),
            ("`ram` must be an object, but it is missing", {}),
            ("`gpu` has no meaning here; the keys are name, ram", DESKTOP | {"gpu": CARD}),
            (
                "`ram.size` must be a size with its unit",
                DESKTOP | {"ram": {"size": 128, "gb_s": 80}},
            ),
            ("`ram.budget` must be no more", DESKTOP | {"ram": {"size": "1G", "budget": "2G"}}),
            ("`cpu.f32_tflops` must be a number", DESKTOP | {"cpu": {}}),
            ("`drives[0].gb_s` must be from", DESKTOP | {"drives": [{"gb_s": 7000}]}),
            ("`gpus[0].kind` must be one of", DESKTOP | {"gpus": [CARD | {"kind": "apu"}]}),
            ("`gpus[0].size` has no meaning", DESKTOP | {"gpus": [CARD | {"kind": "unified"}]}),
            ("`gpus` may list up to 8", DESKTOP | {"gpus": 9 * [CARD]}),
            ("needs a `cpu`, or one of `gpus`", {"ram": DESKTOP["ram"]}),
        ]:
            with self.subTest(phrase):
                pattern = "machine.json.*" + re.escape(phrase)
                self.assert_fails(1, pattern, "plan", "--machine", self.file(machine))

    def test_refuses_flags_that_do_not_fit_the_machine(self):
        for status, phrase, name, *flags in [
            (2, "the presets are .*dgx-spark", "dgx"),
            (2, "write NAME:GBPS", "dgx-spark", "--drive", "ssd"),
            (2, "give its unit", "dgx-spark", "--drive", "ssd:7:2"),
            (2, "states no `cpu`", "dgx-spark", "--device", "cpu"),
            (2, "no cuda:1, since .* has 1 GPU", "dgx-spark", "--device", "cuda:1"),
            (2, "names GPU 0 twice", "rtx-4090-128", "--device", "cuda,vulkan"),
            (2, "--vram has 2 sizes for 1 GPU", "rtx-4090-128", "--vram", "8G,8G"),
            (1, "raise --vram to at least", "rtx-4090-128", "--device", "cuda", "--vram", "1G"),
            (2, "has no drives", self.file(DESKTOP | {"drives": []})),
        ]:
            self.assert_fails(status, phrase, "plan", "--machine", name, *flags)

    def test_auto_leaves_a_card_that_is_too_small(self):
        done = deltafin("plan", "--json", "--machine", self.file(DESKTOP), "--vram", "1G")
        self.assertEqual(json.loads(done.stdout)["device"], "cores")
        self.assertIn(b"not using the GPU", done.stderr)
