"""The program on the Macs that stand_in.h poses as."""

import json
import shutil

from harness import TINY, ProgramTest, deltafin
from posing import RUN, posing_as, with_a_large_vocabulary
from server_harness import Server, chat

METAL = ("--device", "metal")
# The stand-in's own self-test is over well before this kernel.
LATER = 3000


class MetalTest(ProgramTest):
    def logits(self, *flags, env=None):
        self.output(*RUN, *flags, "--logits-out", self.folder / "logits", env=env)
        return (self.folder / "logits").read_bytes()

    def run_auto(self, words):
        model = self.folder / "model"
        if not model.exists():
            with_a_large_vocabulary(shutil.copytree(TINY, model))
        flags = ("--model", model, "--prompt-ids", 1, "--max-new", 1, "--json")
        done = deltafin("run", *flags, env=posing_as(words))
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["stats"]["device"], done.stderr.decode()

    def test_the_miniature_answers(self):
        prompt = ("--chat", "--prompt", "What is the capital of France?")
        report = self.run_json("--model", "mini", *METAL, *prompt)
        self.assertIn("The capital of France is Paris.", report["text"])
        self.assertEqual(report["stats"]["device"], "metal (Stand-in)")
        self.assertEqual(report["stats"]["uploaded_bytes"], 0)

    def test_the_logits_are_the_cpus(self):
        expected = self.logits("--device", "cpu")
        self.assertEqual(self.logits(*METAL), expected)
        self.assertEqual(self.logits(*METAL, env=posing_as("keeps-subnormals")), expected)

    def test_doctor_tests_the_gpu(self):
        def verdict(words):
            devices = json.loads(self.output("doctor", "--json", env=posing_as(words)))["devices"]
            return devices[1]["name"], devices[1]["same_bits"]

        self.assertEqual(verdict(""), ("metal:0", True))
        self.assertEqual(verdict("skips-Rope"), ("metal:0", False))
        self.assertEqual(verdict("rejects-Rope"), ("metal:0", None))

    def report(self, words):
        flags = ("--quick", "--json", "--drive", self.folder)
        report = json.loads(deltafin("report", *flags, env=posing_as(words)).stdout)
        return report["ok"], {(part["part"], part["device"]): part for part in report["parts"]}

    def test_the_report_has_the_self_test_the_kernels_and_the_rig(self):
        ok, parts = self.report("")
        self.assertTrue(ok, parts)
        self.assertIn("95%", parts["self_test", "metal:0"]["result"]["cap_reason"])
        self.assertGreater(len(parts["kernels", "metal:0"]["result"]["kernels"]), 10)
        run = parts["run", "metal:0"]["result"]
        self.assertEqual((run["uploaded_bytes"], run["same_logits"]), (0, True))

    def test_the_report_quotes_the_compiler_and_goes_on(self):
        ok, parts = self.report("rejects-Rope")
        self.assertFalse(ok)
        self.assertIn("error: posed", parts["self_test", "metal:0"]["fault"])
        self.assertIsNone(parts["run", "cpu"]["fault"])

    def test_a_named_gpu_that_cannot_be_used_is_an_error(self):
        for words, phrase in (
            ("no-gpu", "Metal finds no GPU"),
            ("intel", "M1 or"),
            ("macos-14", "needs macOS 15"),
            ("rejects-Rope", "cannot compile the kernel Rope.*error: posed"),
            ("skips-Rope", "fails its self-test"),
            ("no-buffers", "Metal refused"),
        ):
            self.assert_fails(1, phrase, *RUN, *METAL, env=posing_as(words))

    def test_auto_takes_the_gpu(self):
        device, notices = self.run_auto("")
        self.assertEqual(device, "metal (Stand-in)")
        self.assertNotIn("GPU", notices)

    def test_auto_says_why_it_leaves_the_gpu_for_the_cpu(self):
        for words in ("macos-14", "rejects-Rope", "skips-Rope", "kills=5", "hangs=5", "no-buffers"):
            device, notices = self.run_auto(words)
            self.assertRegex(device, "^cpu", words)
            self.assertEqual(notices.count("not using the GPU"), 1, notices)

    def test_a_budget_beyond_the_working_set_is_lowered(self):
        small = posing_as("working-set=256")
        done = deltafin(*RUN, *METAL, "--ram", "1G", env=small)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr.decode(), "using 252 MB.*95%")

    def test_programs_share_the_working_set_until_one_is_killed(self):
        mac = posing_as("working-set=1024")
        server = Server(*METAL, "--ram", "700M", env=mac)
        self.addCleanup(shutil.rmtree, server.folder)
        self.addCleanup(server.process.kill)
        beside = deltafin(*RUN, *METAL, "--ram", "700M", env=mac)
        self.assertEqual(beside.returncode, 0, beside.stderr)
        self.assertRegex(beside.stderr.decode(), "using 302 MB.*other Deltafin processes")
        by_default = deltafin(*RUN, *METAL, env=mac).stderr.decode()
        self.assertRegex(by_default, "using only 302 MB.*other Deltafin processes")
        server.process.kill()
        server.process.wait()
        self.assertEqual(deltafin(*RUN, *METAL, "--ram", "700M", env=mac).stderr, b"")

    def test_a_killed_command_buffer_in_mid_reply_is_one_clear_error(self):
        flags = ("--model", TINY, "--prompt-ids", "1,2,3", "--max-new", 100, "--json")
        for fault in ("kills", "faults", "hangs"):
            env = posing_as(f"{fault}={LATER}")
            self.assert_fails(1, "Stand-in failed while running", "run", *flags, *METAL, env=env)

    def test_a_chat_ends_when_its_gpu_fails(self):
        flags = ("--model", "mini", *METAL, "--no-prefix-cache", "--draft", "dspark")
        done = deltafin("chat", *flags, stdin=b"Hello\n" * 5, env=posing_as(f"kills={LATER}"))
        self.assertEqual((done.returncode, done.stderr.count(b"Stand-in failed")), (1, 1))

    def test_a_run_goes_on_with_a_notice_if_it_cannot_share(self):
        done = deltafin(*RUN, *METAL, env={"TMPDIR": str(self.folder / "absent")})
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("is not counted", done.stderr.decode())

    def test_a_server_whose_gpu_has_failed_is_unavailable(self):
        server = Server(*METAL, env=posing_as(f"kills={LATER}"))
        self.addCleanup(server.close)
        self.assertEqual(server.ask_for_status(chat()), 500)
        self.assertEqual(server.call("/health"), (503, {"status": "unavailable"}))
