"""The mark by which Time Machine leaves out a folder. Linux keeps it too, and ignores it."""

import os
import plistlib
import shutil
import subprocess
import sys

from harness import deltafin
from store_harness import StoreTest

NAME = "com.apple.metadata:com_apple_backup_excludeItem"


def read_mark(path):
    if sys.platform == "darwin":
        done = subprocess.run(["xattr", "-px", NAME, path], capture_output=True, check=False)
        return bytes.fromhex(done.stdout.decode())
    return os.getxattr(path, f"user.{NAME}") if f"user.{NAME}" in os.listxattr(path) else b""


def remove_mark(path):
    if sys.platform == "darwin":
        subprocess.run(["xattr", "-d", NAME, path], check=True)
    else:
        os.removexattr(path, f"user.{NAME}")


class BackupsTest(StoreTest):
    def marked(self):
        return {path for path in self.folder.resolve().rglob("*") if read_mark(path)}

    def data_folders(self, count):
        folders = set(self.root.rglob("deltafin-*"))
        self.assertEqual(len(folders), count)
        return folders

    def test_only_the_data_folders_are_marked(self):
        self.create(a=1, b=1)
        self.setup("--add-drive", f"{self.c}:1")
        self.assertEqual(self.marked(), self.data_folders(3))
        wanted = plistlib.dumps("com.apple.backupd", fmt=plistlib.FMT_BINARY)
        self.assertEqual({read_mark(folder) for folder in self.marked()}, {wanted})

    def test_a_store_without_drives_keeps_its_own_folder_in_backups(self):
        self.create()
        self.assertEqual(self.marked(), self.data_folders(1))

    def test_setup_and_repair_mark_an_older_store_which_stays_its_drives_owner(self):
        self.create(a=1, b=1)
        for command in (["setup"], ["doctor", "--repair"]):
            for folder in self.data_folders(2):
                remove_mark(folder)
            self.output("doctor", "--model", self.store)
            self.assertEqual(self.marked(), set())
            self.output(*command, "--model", self.store)
            self.assertEqual(self.marked(), self.data_folders(2))
            self.assert_whole()

    def test_a_refilled_drive_is_marked(self):
        self.create(a=1, b=1)
        shutil.rmtree(self.a)
        self.a.mkdir()
        self.output("doctor", "--repair", "--model", self.store)
        self.assertEqual(self.marked(), self.data_folders(2))

    def test_a_copy_of_the_store_leaves_the_originals_drives_alone(self):
        self.create(a=1, b=1)
        for folder in self.data_folders(2):
            remove_mark(folder)
        copy = shutil.copytree(self.store, self.root / "copy")
        self.assertEqual(deltafin("doctor", "--repair", "--model", copy).returncode, 1)
        self.assertEqual(self.marked(), set())

    def test_saved_prefixes_are_marked_but_not_the_folder_that_the_user_named(self):
        cache = self.folder.resolve() / "documents"
        command = ("run", "--model", self.source, "--prompt-ids", "5,6,7", "--max-new", 1)
        self.output(*command, "--cache-dir", cache, prefixes=True)
        self.assertEqual(self.marked(), {cache / "prefixes", cache / "heat"})
