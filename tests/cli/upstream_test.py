"""Users of other engines, whose variables and habits still lead to their old folders."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import PROGRAM, ProgramTest, deltafin
from import_harness import ImportTest, scatter
from store_harness import digests

GUIDE = Path(__file__).resolve().parents[2] / "docs/guide/upstream.md"
ONE_TOKEN = ("--prompt-ids", "5", "--max-new", 1)
RUN_MINI = ("run", "--model", "mini", *ONE_TOKEN)


def snapshot(folder):
    """A folder's times also show a file that came and went."""
    times = {path: path.lstat().st_ctime_ns for path in [folder, *folder.rglob("*")]}
    return times, digests(folder)


class ForeignFolderTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.folder = self.folder.resolve()
        self.theirs = self.folder / "theirs"
        self.root, self.experts = self.theirs / "it's upstream", self.theirs / "ds4"
        self.gguf = self.theirs / "split/model-00001-of-00002"
        for path, contents in [
            (self.root / "k3-meta/config.json", b"{}"),
            (self.root / "k3-resident/tensors/language_model.lm_head.weight", b"spine"),
            (self.root / "k3-experts/L1-E0.bin", b"expert"),
            (self.theirs / "begun/k3-meta/LICENSE", b""),
            (self.theirs / "early/k3-experts/L1-E0.npz", b"PK"),
            (self.experts / "L92-E895.bin", b"expert"),
            (self.experts / "k3-spine.gguf", b"GGUF\3\0\0\0"),
            (self.gguf, b"GGUF\3\0\0\0"),
            (self.gguf.with_name("model-00002-of-00002"), b"GGUF\3\0\0\0"),
        ]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        self.env = {"XDG_DATA_HOME": str(self.folder / "data")}
        self.requests = self.write("in.jsonl", {"custom_id": "a", "body": {"prompt": "Hi"}})
        before = snapshot(self.theirs)
        self.addCleanup(lambda: self.assertEqual(snapshot(self.theirs), before))

    def suggested(self, *args, **variables):
        """The words of the import's command, with which the arguments must be refused."""
        error = self.assert_fails(2, "To import", *args, env={**self.env, **variables})
        return shlex.split(re.search("run `deltafin (setup --from .*?)`", error)[1])

    def test_every_command_that_takes_a_model_says_how_to_import(self):
        for command in [
            ("run", *ONE_TOKEN),
            ("chat",),
            ("batch", "--input", self.requests, "--output", self.folder / "out"),
            ("serve", "--port", 0),
            ("tokenize", "--prompt", "Hi"),
            ("plan",),
            ("setup",),
            ("setup", "--dry-run", "moonshotai/Kimi-K3.1-Pro"),
            ("setup", "--from", "mini"),
            ("warm", "--fetch", 1),
            ("export", "--to", self.folder / "out"),
            ("doctor",),
            ("doctor", "--repair", "--json"),
            ("benchmark", "drives"),
            ("benchmark", "model"),
        ]:
            with self.subTest(command):
                words = self.suggested(*command, DELTAFIN_ROOT=str(self.root))
                self.assertEqual(words, ["setup", "--from", str(self.root)])
                words = self.suggested(*command, "--model-root", self.experts)
                self.assertEqual(words, ["setup", "--from", str(self.experts)])
                self.assert_fails(2, "a GGUF.*exactly", *command, "--model", self.gguf.parent)
        self.suggested("plan", "--machine", "m5-max-128", "--model", self.root)
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"theirs", "in.jsonl"})

    def test_partial_installs_subfolders_and_links_are_recognised(self):
        (self.folder / "link").symlink_to(self.root / "k3-resident")
        for named, install in [
            (self.theirs / "begun", self.theirs / "begun"),
            (self.theirs / "early", self.theirs / "early"),
            (f"{self.root}/", self.root),
            (self.root / "k3-meta", self.root),
            (self.root / "k3-experts", self.root),
            (self.root / "k3-resident/tensors", self.root),
            (self.folder / "link", self.root),
            (self.experts / "L92-E895.bin", self.experts),
        ]:
            self.assertEqual(self.suggested("run", "--model", named, *ONE_TOKEN)[2], str(install))

    def test_the_current_folder_is_recognised_if_there_is_no_model(self):
        environment = {**os.environ, **self.env}
        done = subprocess.run(
            [PROGRAM, "chat"], cwd=self.root, env=environment, capture_output=True, check=False
        )
        self.assertRegex(done.stderr.decode(), "the current folder leads to .*\n.*setup --from")

    def test_nothing_is_written_there_under_any_flag(self):
        store = self.folder / "store"
        self.output("setup", "--from", "mini", "--model", store)
        benchmark = ("benchmark", "model", "--model", "mini")
        for folder in [self.root, self.root / "new/deeper", self.experts]:
            file = folder / "file"
            for command in [
                ("setup", "--from", "mini", "--model", folder),
                ("setup", "--from", self.root, "--model", folder),
                ("setup", "--from", "mini", "--drive", f"{folder}:7"),
                ("setup", "--model", store, "--add-drive", folder),
                ("export", "--model", store, "--to", folder),
                ("synth", "--out", folder),
                ("plan", "--drive", folder),
                ("report", "--drive", folder),
                ("benchmark", "drives", "--drive", folder),
                ("benchmark", "model", "--rig", folder),
                (*benchmark, "--record", file),
                (*benchmark, "--arm", f'--cache-dir "{folder}"'),
                (*RUN_MINI, "--cache-dir", folder),
                (*RUN_MINI, "--logits-out", file),
                ("chat", "--model", "mini", "--conversation", file),
                ("batch", "--model", "mini", "--input", self.requests, "--output", file),
            ]:
                with self.subTest(command):
                    self.suggested(*command)
        self.suggested(*RUN_MINI, XDG_CACHE_HOME=str(self.root / "cache"))
        done = deltafin("chat", "--model", "mini", stdin=f"/save {self.root}/chat\n".encode())
        self.assertRegex(done.stderr.decode(), "never written to")

    def test_a_gguf_is_neither_a_source_nor_an_output(self):
        for command in [
            ("setup", "--from", self.gguf),
            ("setup", "--from", self.gguf.parent),
            ("run", "--model", self.gguf.with_name("model-00002-of-00002"), *ONE_TOKEN),
            (*RUN_MINI, "--draft-model", self.gguf),
        ]:
            self.assert_fails(2, "a GGUF.*exactly.*\n.*`deltafin setup`", *command, env=self.env)
        self.assert_fails(2, "would overwrite.*GGUF", *RUN_MINI, "--logits-out", self.gguf)
        self.assert_fails(
            1, "not a folder", "run", "--model", self.write("x.gguf", b"no"), *ONE_TOKEN
        )

    def test_commands_that_need_no_such_model_still_work(self):
        env = {"DELTAFIN_ROOT": str(self.root)}
        for command in [
            ("--help",),
            ("setup", "--help"),
            ("completion", "bash"),
            RUN_MINI,
            ("plan", "--machine", "m5-max-128", "--print-machine"),
        ]:
            self.output(*command, env=env)
        store = self.folder / "store"
        ready = self.output("setup", "--from", "mini", "--model", store, env=env)
        self.assertIn(f"export DELTAFIN_ROOT='{store}'", ready)

    def test_the_suggested_store_is_free(self):
        beside = ["--model", f"{self.root}-store"]
        words = self.suggested("chat", "--model", self.root, XDG_DATA_HOME=str(self.root))
        self.assertEqual(words[3:], beside)
        self.output("setup", "--from", "mini", env=self.env)
        self.assertEqual(self.suggested("chat", "--model", self.root)[3:], beside)

    def test_an_install_in_the_home_folder_leaves_its_other_folders_free(self):
        home = self.folder / "home"
        (home / "k3-meta").mkdir(parents=True)
        self.output(*RUN_MINI, "--cache-dir", home / "cache", env={"HOME": str(home)})
        for folder in [home, home / "k3-experts"]:
            self.suggested(*RUN_MINI, "--cache-dir", folder, HOME=str(home))


class PastedCommandTest(ImportTest):
    def test_it_imports_while_the_variable_is_still_set(self):
        ds4 = self.root.parent / "ds4"
        scatter(self.files, ds4 / "experts", shutil.copy)
        (ds4 / "spine.gguf").write_bytes(b"GGUF\3\0\0\0")
        before = snapshot(self.root.parent)
        for folder in [self.root, ds4]:
            data = self.folder / f"data of {folder.name}"
            self.set_environment(DELTAFIN_ROOT=str(folder), XDG_DATA_HOME=str(data))
            error = self.assert_fails(2, "To import", "run", *ONE_TOKEN)
            ready = self.output(*shlex.split(re.search("run `deltafin (.*?)`", error)[1]))
            (store,) = shlex.split(re.search("`export DELTAFIN_ROOT=(.*)`", ready)[1])
            self.assertEqual(self.logits(store), self.expected)
            self.assert_fails(2, "the store that you have", "run", *ONE_TOKEN)
        self.assertEqual(snapshot(self.root.parent), before)


class GuideTest(ProgramTest):
    def test_each_command_and_flag_that_it_calls_ours_exists(self):
        text = GUIDE.read_text()
        ours = "\n".join(re.findall(r"^\|.*\|(.*)\|$", text, re.MULTILINE))
        commands = r"(?:run|serve|setup|doctor|report|warm|benchmark model)"
        uses = re.findall(rf"`({commands}) (--[\w-]+)", ours)
        self.assertGreater(len(uses), 40)
        helps = {name: self.output(*name.split(), "--help") for name in {"warm", *dict(uses)}}
        for command, flag in uses:
            self.assertRegex(helps[command], rf"{flag}[ ,]", command)
        kept = re.search(r"These keep their names:(.*?)\n\n", text, re.DOTALL)[1]
        for flag in re.findall(r"--\w[\w-]*", kept + ours):
            self.assertRegex("".join(helps.values()), rf"{flag}[ ,]")
