"""Both forms of experts in `plan`, and the choice between them in `plan` and `setup`."""

import json
import math
import os
import struct

from checkpoints import read_header, shards
from harness import DATA, TINY, ProgramTest

CARD = {"name": "card", "size": "80GiB", "gb_s": 3350, "f32_tflops": 67, "link_gb_s": 63}
ELEMENT_BYTES = {"U8": 1, "BF16": 2, "F32": 4}


def machine(drives_gb_s, tflops=2.5, gpus=()):
    return {
        "ram": {"size": "128GiB", "gb_s": 200},
        "cpu": {"f32_tflops": tflops},
        "gpus": list(gpus),
        "drives": [{"gb_s": drives_gb_s}],
    }


def widen_experts(folder, times=192):
    """Writes tiny-k3's shapes with experts of over a mebibyte, in a file that takes no room."""
    config = json.loads((TINY / "config.json").read_text())
    config["text_config"]["moe_intermediate_size"] *= times
    header, end = {}, 0
    for shard in shards(TINY):
        for name, entry in read_header(shard)[1].items():
            if name == "__metadata__":
                continue
            if "experts." in name:
                entry["shape"][".w2." in name or "down_proj" in name] *= times
            start, end = end, end + math.prod(entry["shape"]) * ELEMENT_BYTES[entry["dtype"]]
            header[name] = entry | {"data_offsets": [start, end]}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(folder / "model.safetensors", 8 + len(text) + end)
    return folder


class PlanTest(ProgramTest):
    def plan(self, stated, *flags):
        name = stated if isinstance(stated, str) else self.write("machine.json", stated)
        return json.loads(self.output("plan", "--json", "--machine", name, *flags))

    def test_a_machine_that_waits_for_its_drives_gets_coded_experts(self):
        for stated, *flags in [
            (machine(7),),
            (machine(16.75, gpus=[CARD]), "--ram", "48G"),
            ("m5-max-128",),
            # Three quarters of what this one reads is the spine.
            ("m1-max-64", "--ram", "10G"),
        ]:
            with self.subTest(stated):
                plan = self.plan(stated, *flags)
                self.assertEqual((plan["auto_expert_form"], plan["expert_form"]), ("coded",) * 2)
                self.assertGreater(plan["decode_tok_s"], plan["other_expert_form"]["decode_tok_s"])

    def test_a_machine_that_waits_for_its_cores_does_not_though_it_decodes_faster_than_it_reads(
        self,
    ):
        plan = self.plan(machine(14, tflops=1.5))
        self.assertEqual((plan["expert_form"], plan["limit"]), ("plain", "compute"))
        self.assertLess(plan["other_expert_form"]["decode_tok_s"], plan["decode_tok_s"])
        self.assertEqual(self.plan(machine(2, tflops=1.5))["expert_form"], "coded")

    def test_drives_that_outrun_the_decoder_get_plain_experts(self):
        plan = self.plan("rtx-4090-128", "--device", "cpu", "--drive", "ram:1000")
        self.assertEqual(plan["expert_form"], "plain")

    def test_coded_experts_take_less_of_the_drives_the_caches_and_the_link(self):
        flags = ("rtx-4090-128", "--device", "cuda", "--cpu-share", "off")
        coded, plain = (self.plan(*flags, "--experts", form) for form in ("coded", "plain"))
        self.assertEqual(self.plan(*flags), coded)
        self.assertAlmostEqual(coded["stored_expert_bytes"] / 1e6, 15.15, delta=0.01)
        self.assertAlmostEqual(plain["stored_expert_bytes"] / 1e6, 16.8, delta=0.05)
        # The zeros' signs are stored, and not read.
        saved = (plain["disk_bytes"] - coded["disk_bytes"]) / coded["experts"]
        self.assertAlmostEqual(saved / 1e6, 16.82 - 15.15 - 0.48, delta=0.02)
        cached = coded["memory"]["ram"]["experts"] / plain["memory"]["ram"]["experts"]
        self.assertAlmostEqual(cached, 17.55 / 15.15, delta=0.02)
        self.assertLess(coded["token"]["uploads_s"], plain["token"]["uploads_s"])

    def test_the_other_form_is_an_upgrade_only_where_it_is_faster(self):
        for stated, faster, slower in [
            (machine(7), "coded", "plain"),
            (machine(100, tflops=1), "plain", "coded"),
        ]:
            with self.subTest(faster):
                best, worse = (self.plan(stated, "--experts", form) for form in (faster, slower))
                self.assertEqual(worse["auto_expert_form"], faster)
                self.assertNotIn("experts", [row["add"] for row in best["upgrades"]])
                row = worse["upgrades"][0]
                self.assertEqual((row["add"], row["expert_form"]), ("experts", faster))
                for key in ("decode_tok_s", "varied_decode_tok_s", "first_token_s"):
                    self.assertAlmostEqual(row[key] / best[key], 1, places=6)

    def test_a_small_model_is_judged_as_if_it_were_streamed(self):
        flags = ("--model", widen_experts(self.folder / "wide"))
        for hosts in (1, 2):
            plan = self.plan(machine(0.2), *flags, "--hosts", hosts)
            self.assertEqual((plan["cache_hit_rate"], plan["auto_expert_form"]), (1, "coded"))
        # K3 itself is not.
        whole = machine(0.2, tflops=1) | {"ram": {"size": "2T", "gb_s": 200}}
        self.assertEqual(self.plan(whole)["auto_expert_form"], "plain")

    def test_decoding_is_a_range_from_varied_routes_to_a_chats(self):
        plan = self.plan("dgx-spark")
        self.assertTrue(0.05 < plan["cache_hit_rate"] - plan["varied_cache_hit_rate"] < 0.1)
        for row in (plan, plan["other_expert_form"], plan["upgrades"][0]):
            self.assertTrue(0.8 < row["varied_decode_tok_s"] / row["decode_tok_s"] < 0.95, row)
        text = self.output("plan", "--machine", "dgx-spark")
        low, high = plan["varied_decode_tok_s"], plan["decode_tok_s"]
        self.assertRegex(text, rf"decoding +{low:.3f} to {high:.3f} tok/s .* \d+ to \d+% cache")
        self.assertRegex(text, r"experts +coded, 15.2 MB each; .* the same\n +not plain, 16.8 MB")
        uncached = self.output("plan", "--machine", "dgx-spark", "--expert-cache", 0)
        self.assertRegex(uncached, r"decoding +[\d.]+ tok/s .* with 0% cache")

    def test_rates_that_were_measured_without_coded_experts_still_serve(self):
        cpu = {"gmac_s": {"mxfp4": [250, 650, 770, 770], "packed": [90, 470, 780, 780]}}
        cpu |= {"attention_gmac_s": 500, "call_us": 5, "round_trip_us": 0, "new_memory_gb_s": 40}
        stated = machine(100) | {"cpu": {"measured": cpu | {"reserved_bytes": 0, "page_bytes": 1}}}
        assumed = self.plan(stated, "--experts", "coded")
        self.assertLess(assumed["decode_tok_s"], assumed["other_expert_form"]["decode_tok_s"])
        cpu["gmac_s"]["coded"] = cpu["gmac_s"]["mxfp4"]
        self.assertGreater(
            self.plan(stated, "--experts", "coded")["decode_tok_s"], assumed["decode_tok_s"]
        )

    def test_a_store_is_planned_for_in_its_own_form(self):
        store = self.folder / "store"
        drive = ("--drive", f"{self.folder}/a:1")
        self.output("setup", "--from", "mini", "--model", store, "--experts", "coded", *drive)
        coded, plain = (
            json.loads(self.output("plan", "--json", "--model", store, *flags))
            for flags in ((), ("--experts", "plain"))
        )
        self.assertEqual((coded["source"], coded["expert_form"]), ("store", "coded"))
        self.assertEqual((plain["source"], plain["expert_form"]), ("future_store", "plain"))
        self.assertLess(coded["stored_expert_bytes"], plain["stored_expert_bytes"])
        bf16 = ("--model", DATA / "tiny-linear", "--experts", "coded")
        self.assert_fails(2, "no MXFP4 experts to code", "plan", *bf16)


class SetupTest(ProgramTest):
    def dry_run(self, source, drive, *flags):
        store = ("--model", self.folder / "store", "--drive", f"{self.folder}/a:{drive}")
        return self.output("setup", "--from", source, *store, "--dry-run", *flags)

    def test_auto_goes_by_the_drives_and_says_why(self):
        wide = widen_experts(self.folder / "wide")
        slow = self.dry_run(wide, 0.0001)
        self.assertRegex(slow, r"Experts are coded: the drives read 0.0001 GB/s, .* on the CPU")
        self.assertRegex(slow, r"Experts +coded\n")
        fast = self.dry_run(wide, 1000, "--share", "2/4")
        self.assertRegex(fast, r"Experts are plain: the drives read 1000 GB/s")
        self.assertNotRegex(fast, r"Experts +coded\n")
        self.assertNotIn("Experts are", self.dry_run(wide, 0.0001, "--experts", "plain"))

    def test_tiny_experts_stay_plain_on_any_drive(self):
        self.assertRegex(self.dry_run("mini", 0.0001), "Experts are plain, since .* too small")
