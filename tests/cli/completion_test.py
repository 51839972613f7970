"""The completion scripts, in the shells themselves."""

import os
import pty
import re
import select
import subprocess

from harness import ProgramTest

# What is typed before a tab, and what the line then is.
LINES = {
    "tokeni": "tokenize",
    "--vers": "--version",
    "benchmark ker": "benchmark kernels",
    "benchmark model --no-prefe": "benchmark model --no-prefetch",
    "run --stats --spine i": "run --stats --spine int8",
    "run --spine=i": "run --spine=int8",
    "run --prompt chat --logits": "run --prompt chat --logits-out",
    "run --model mi": "run --model mini",
    "run --model-root we": "run --model-root weights",
    "run --prompt-file wel": "run --prompt-file welcome.txt",
    "run --prompt wel": "run --prompt wel",
    "setup --drive a --dri": "setup --drive a --drive",
    "chat --logits": "chat --logits",
    "report --qui": "report --quick",
    "completion z": "completion zsh",
}
# Stands in for the program, and shows the line.
ECHO = 'deltafin() { echo "<$*>"; }'


class CompletionTest(ProgramTest):
    maxDiff = None

    def setUp(self):
        super().setUp()
        (self.folder / "weights").mkdir()
        self.write("welcome.txt", b"")
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TERM": "dumb"}
        self.environment["LC_ALL"] = "C.UTF-8"

    def save_script(self, shell):
        self.write("_deltafin", self.output("completion", shell).encode())

    def assert_completes(self, shell, preparation):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        process = subprocess.Popen(
            shell, cwd=self.folder, env=self.environment, start_new_session=True, **streams
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

        def enter(line):
            os.write(ours, f"{line}\n".encode())
            shown = ""
            while not (match := re.search(r"<([^$<>]*)>.*ready%", shown, re.DOTALL)):
                self.assertTrue(select.select([ours], [], [], 120)[0], shown)
                shown += os.read(ours, 4096).decode(errors="replace")
            return match[1].rstrip("/= ")

        enter(f"PS1='ready%%'; {preparation}; {ECHO}; deltafin")
        self.assertEqual({typed: enter(f"deltafin {typed}\t") for typed in LINES}, LINES)

    def test_bash(self):
        self.save_script("bash")
        self.assert_completes(["bash", "--norc", "-i"], "source ./_deltafin")

    def test_zsh_from_its_path(self):
        self.save_script("zsh")
        self.assert_completes(["zsh", "-fi"], "fpath+=$PWD; autoload compinit; compinit -u -D")

    def test_zsh_sourced(self):
        self.save_script("zsh")
        self.assert_completes(
            ["zsh", "-fi"], "autoload compinit; compinit -u -D; source ./_deltafin"
        )

    def offers_of_fish(self, typed):
        script = "function deltafin; end; source ./_deltafin; complete -C $argv[1]"
        command = ["fish", "--no-config", "-c", script, f"deltafin {typed}"]
        shown = subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)
        return [line.split("\t")[0].rstrip("/") for line in shown.splitlines()]

    def test_fish(self):
        self.save_script("fish")
        for typed, line in LINES.items():
            with self.subTest(typed):
                expected = [] if line == typed else [line.split()[-1]]
                self.assertEqual(self.offers_of_fish(typed)[:1], expected)

    def test_every_flag_of_the_help_is_offered(self):
        self.save_script("fish")
        for command in ["run", "serve", "setup", "benchmark model"]:
            shown = self.output(*command.split(), "--help")
            flags = re.findall(r"^ {2,10}(?:-h, *)?(--[\w-]+)", shown, re.MULTILINE)
            self.assertGreater(len(flags), 10)
            self.assertLessEqual(set(flags), set(self.offers_of_fish(f"{command} --")))

    def test_another_shell_is_refused(self):
        self.assert_fails(2, "'tcsh' is not one of bash, zsh and fish", "completion", "tcsh")
        self.assert_fails(2, "shell is required", "completion")
