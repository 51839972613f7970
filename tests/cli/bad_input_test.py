import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from harness import PROGRAM, TINY, ProgramTest, deltafin

RUN_MINI = ("run", "--model", "mini")
RUN_TINY = ("run", "--model", TINY)


class WrongUsage(ProgramTest):
    def test_exits_with_2_and_names_the_flag(self):
        for flag, value in [
            ("--ram", "lots"),
            ("--ram", "0"),
            ("--threads", "0"),
            ("--max-new", "-1"),
            ("--temperature", "nan"),
            ("--top-p", "1.5"),
            ("--device", "tpu"),
            ("--reasoning-effort", "huge"),
            ("--prompt-file", "also-a-prompt"),
            ("--system", "but no chat"),
            ("--no-such-flag", "1"),
        ]:
            self.assert_fails(2, flag, *RUN_MINI, "--prompt", "Hi", flag, value)
        self.assert_fails(2, "'x' is not a token id", *RUN_MINI, "--prompt-ids", "1,x")
        self.assert_fails(2, "--out", "synth")
        self.assert_fails(2, "name a command")

    def test_every_command_has_help_with_an_example(self):
        for command in ("", "run", "tokenize", "synth", "report", "benchmark", "benchmark kernels"):
            text = self.output(*command.split(), "--help")
            self.assertIn(f"Example:\n  deltafin {command}", text)


class BadInput(ProgramTest):
    def test_prompts(self):
        for args in (["--prompt", ""], ["--prompt", "", "--chat"], ["--prompt-ids", ""], []):
            self.assert_fails(1, "empty", *RUN_MINI, *args)
        self.assert_fails(1, "512 is out of range.*0 to 511", *RUN_TINY, "--prompt-ids", "1,512")
        self.assert_fails(1, "-1 is out of range", *RUN_TINY, "--prompt-ids=-1")
        self.assert_fails(1, "1025 tokens.*1024", *RUN_MINI, "--prompt-ids", "1," * 1025)
        self.assert_fails(1, "no tiktoken.model.*--prompt-ids", *RUN_TINY, "--prompt", "Hi")
        self.assert_fails(
            1, "r.json.*line 2", *RUN_MINI, "--request", self.write("r.json", b"{\n,")
        )

    def test_models(self):
        self.assert_fails(1, "--model mini", "run", "--prompt", "Hi")
        self.assert_fails(1, "no config.json", "run", "--model", self.folder, "--prompt", "Hi")
        self.assert_fails(1, "No such file", "run", "--model", self.folder / "x", "--prompt", "Hi")
        self.assert_fails(1, "(?i)cuda|gpu", *RUN_MINI, "--prompt", "Hi", "--device", "cuda:99")

    def test_an_output_does_not_overwrite_an_input_or_another_output(self):
        prompt, link, new = self.write("p", b"Hi"), self.folder / "link", self.folder / "new"
        link.symlink_to(prompt)
        run = (*RUN_MINI, "--max-new", 1, "--prompt-file", prompt)
        for flag in ("--logits-out", "--router-trace", "--timeline"):
            self.assert_fails(2, f"{flag} would overwrite .*--prompt-file", *run, flag, link)
        self.assertEqual(prompt.read_bytes(), b"Hi")
        both = ("--logits-out", new, "--timeline", f"{self.folder}/./new")
        self.assert_fails(2, "--timeline would overwrite .*--logits-out", *run, *both)
        self.output(*run, "--logits-out", "/dev/null", "--router-trace", "/dev/null")

    def test_an_output_does_not_overwrite_standard_input(self):
        prompt = self.write("p", b"Hi")
        with prompt.open() as text:
            command = [PROGRAM, *RUN_MINI, "--max-new", "1", "--logits-out", prompt]
            done = subprocess.run(command, stdin=text, capture_output=True, check=False)
        self.assertIn(b"standard input also names", done.stderr)
        self.assertEqual(prompt.read_bytes(), b"Hi")

    def test_an_output_does_not_overwrite_the_model(self):
        copy, store, drive = self.folder / "copy", self.folder / "store", self.folder / "drive"
        shutil.copytree(TINY, copy)
        drive.mkdir()
        self.output("setup", "--from", copy, "--model", store, "--drive", f"{drive}:1")
        link = self.folder / "link"
        link.symlink_to(copy / "config.json")
        for model, files in [
            (copy, [link, copy / "config.json", next(copy.glob("*.safetensors"))]),
            (store, [store / "store.json", next(store.rglob("*.idx")), next(drive.rglob("*.dat"))]),
        ]:
            run = ("run", "--model", model, "--prompt-ids", 7, "--max-new", 1)
            for file in files:
                self.assert_fails(2, "part of a model", *run, "--logits-out", file)
            for _ in range(2):
                self.output(*run, "--timeline", model / "t.json", "--logits-out", model / "l.dat")

    def test_a_notice_during_a_reply_starts_its_own_line(self):
        no_folder = self.write("file", b"")
        command = [PROGRAM, *RUN_MINI, "--prompt", "The capital of France is", "--max-new", "2"]
        shown = subprocess.run(
            [*command, "--cache-dir", no_folder / "cache"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=True,
        ).stdout
        self.assertRegex(shown, "(?s)Paris.*\\ndeltafin: ")
        self.assertNotRegex(shown, ".deltafin: ")

    @unittest.skipIf(sys.platform == "darwin", "its file systems take only UTF-8")
    def test_setup_names_a_folder_that_is_not_utf8(self):
        drive = self.folder / "odd\udcff"
        drive.mkdir()
        setup = ("setup", "--from", TINY, "--model", self.folder / "store", "--drive", f"{drive}:1")
        for flags in [(), ("--dry-run",)]:
            self.assert_fails(2, "odd\ufffd.* is not UTF-8", *setup, *flags)

    def test_flags_without_effect_get_a_notice(self):
        run = (*RUN_TINY, "--prompt-ids", 7, "--max-new", 1, "--device", "cpu")
        self.assertNotIn(b"is not used", deltafin(*run).stderr)
        for flag, *rest in [
            ("--vram", "1G"),
            ("--expert-device", "cpu"),
            ("--draft-model", self.folder, "--draft", "off"),
            ("--draft-model", self.folder, "--draft", "lookup"),
        ]:
            done = deltafin(*run, flag, *rest)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn(f"{flag} is not used", done.stderr.decode())

    def test_the_budget_that_is_suggested_does(self):
        # A sanitizer's program is so large that its resident code varies by more than the margin.
        Path(PROGRAM).read_bytes()
        run = (*RUN_TINY, "--prompt-ids", "7," * 600, "--max-new", 2, "--ram")
        message = self.assert_fails(1, "too small", *run, "1M")
        self.output(*run, re.findall(r"at least (.+)", message)[0])

    def test_damaged_weights_give_no_token(self):
        layer = "language_model.model.layers.2."
        nan = b"\xc0\x7f"
        for tensor in ("self_attn.k_proj.weight", "block_sparse_moe.gate.weight"):
            model = self.damaged_tiny(layer + tensor, nan)
            self.assert_fails(1, "not finite", "run", "--model", model, "--prompt-ids", "1")
        model = self.damaged_tiny(layer + "block_sparse_moe.experts.0.w2.weight_scale", b"\xff")
        ids = ",".join(map(str, range(100)))
        self.assert_fails(1, "00003-of-000012.*255", "run", "--model", model, "--prompt-ids", ids)

    def test_a_failed_run_leaves_an_earlier_output_alone(self):
        logits = self.write("logits", b"earlier")
        self.assert_fails(1, "out of range", *RUN_TINY, "--prompt-ids", 999, "--logits-out", logits)
        self.assertEqual(logits.read_bytes(), b"earlier")
        self.assert_fails(
            1, "cannot write", *RUN_TINY, "--prompt-ids", 1, "--logits-out", self.folder
        )
