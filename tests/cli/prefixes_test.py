import json
import shutil

from checkpoints import tune
from harness import TINY, ProgramTest, deltafin


class PrefixesTest(ProgramTest):
    def go(self, *flags, model=TINY):
        """Returns the statistics, the logits and the notices."""
        logits = self.folder / "logits"
        done = deltafin(
            *("run", "--model", model, "--prompt-ids", ",".join(map(str, range(300))), "--json"),
            *("--max-new", 2, "--cache-dir", self.folder, "--logits-out", logits, *flags),
            prefixes=True,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["stats"], logits.read_bytes(), done.stderr.decode()

    def test_the_same_prompt_again_takes_no_pass_unless_that_is_turned_off(self):
        _, logits, _ = self.go("--no-prefix-cache")
        self.assertFalse((self.folder / "prefixes").exists())
        trace = self.folder / "trace"
        for flags, cached, passes in [
            ([], 0, 2),
            (["--threads", 1, "--spine", "bf16"], 300, 1),
            (["--no-prefix-cache"], 0, 2),
            (["--router-trace", trace], 0, 2),
        ]:
            stats, again, notices = self.go(*flags)
            self.assertEqual(
                (stats["cached_tokens"], stats["passes"], notices), (cached, passes, "")
            )
            self.assertEqual(again, logits)
        self.assertTrue(trace.read_text().startswith("0 "))

    def test_lossy_modes_say_so_and_never_share_a_prefix_with_exact_ones(self):
        _, exact, _ = self.go()
        for flags in (["--cache-type", "bf16"], ["--spine", "int8"]):
            stats, rounded, notices = self.go(*flags)
            self.assertEqual((stats["exact"], stats["cached_tokens"]), (False, 0))
            self.assertRegex(notices, r"(?s)is lossy.*discarded.*other arithmetic")
            self.assertNotEqual(rounded, exact)
            self.assertEqual(self.go()[1], exact)

    def test_changed_weights_do_not_use_the_old_ones_prefixes(self):
        model = shutil.copytree(TINY, self.folder / "model")
        self.go(model=model)
        tune(model)
        stats, _, notices = self.go(model=model)
        self.assertEqual(stats["cached_tokens"], 0)
        self.assertIn("another copy of the weights", notices)

    def test_a_folder_that_cannot_be_used_costs_only_a_notice(self):
        self.write("prefixes", b"in the way")
        self.assertRegex(
            self.go()[2], r"^deltafin: prefixes are not saved on disk.*--cache-dir[^\n]*\n$"
        )
