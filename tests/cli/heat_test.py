import os
import shutil
import struct
import sys
from array import array
from concurrent.futures import ThreadPoolExecutor

from harness import TINY, ProgramTest, deltafin


class SavedHeat(ProgramTest):
    def notices(self, *args, model=TINY, env=None):
        """Runs three positions, and returns what was said about them."""
        done = deltafin(
            "run", "--model", model, "--prompt-ids", "5,6", "--max-new", 2, *args, env=env
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return [line for line in done.stderr.decode().splitlines() if "heat" in line]

    def saved_positions(self, cache_dir):
        (path,) = cache_dir.glob("heat/*.heat")
        data = path.read_bytes()
        magic, version, layers, experts, top_k = struct.unpack_from("<8s4I", data)
        counts = array("I", data[32:-8])
        self.assertEqual((magic, version, len(counts)), (b"DFINHEAT", 1, layers * experts))
        return sum(counts) / (layers * top_k)

    def test_runs_at_the_same_time_add_up(self):
        with ThreadPoolExecutor(4) as pool:
            said = list(pool.map(lambda _: self.notices("--cache-dir", self.folder), range(4)))
        self.assertEqual(said, [[]] * 4)
        self.assertEqual(self.saved_positions(self.folder), 12)

    def test_a_store_shares_the_heat_of_its_checkpoint(self):
        store, cache = self.folder / "store", self.folder / "cache"
        self.output("setup", "--from", TINY, "--model", store, "--drive", f"{self.folder}/drive:1")
        for model in (TINY, store):
            self.assertEqual(self.notices("--cache-dir", cache, model=model), [])
        self.assertEqual(self.saved_positions(cache), 6)

    def test_the_default_folder_follows_the_environment(self):
        self.notices(env={"XDG_CACHE_HOME": str(self.folder)})
        self.assertEqual(self.saved_positions(self.folder / "deltafin"), 3)
        self.notices(env={"XDG_CACHE_HOME": "", "HOME": str(self.folder)})
        caches = "Library/Caches" if sys.platform == "darwin" else ".cache"
        self.assertEqual(self.saved_positions(self.folder / caches / "deltafin"), 3)
        (notice,) = self.notices(env={"XDG_CACHE_HOME": "", "HOME": ""})
        self.assertIn("--cache-dir", notice)

    def test_a_damaged_file_gets_a_notice_and_starts_anew(self):
        self.notices("--cache-dir", self.folder)
        os.truncate(next(self.folder.glob("heat/*.heat")), 50)
        (notice,) = self.notices("--cache-dir", self.folder)
        self.assertIn(".heat is damaged", notice)
        self.assertEqual(self.saved_positions(self.folder), 3)

    def test_a_folder_that_cannot_be_made_gets_a_notice(self):
        (notice,) = self.notices("--cache-dir", self.write("a file", b""))
        self.assertRegex(notice, "not saved.*a file.*--cache-dir")

    def test_a_checkpoint_is_never_written_to(self):
        model = shutil.copytree(TINY, self.folder / "model")
        (self.folder / "link").symlink_to(model)
        before = sorted(model.rglob("*"))
        (notice,) = self.notices("--cache-dir", self.folder / "link" / "cache", model=model)
        self.assertIn("checkpoint's folder", notice)
        self.assertEqual(sorted(model.rglob("*")), before)
