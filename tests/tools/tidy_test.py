import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

# Stands for clang-tidy: it logs each run, and objects to a word in the header or in its source,
# which an overlay may replace.
LINTER = """#!/bin/sh
[ "$1" = --version ] && exit
echo "$2" >>log
source=$2
[ "$3" = -- ] || source=$(sed 's/.*"external-contents": "\\([^"]*\\)".*/\\1/' "${3#*=}")
! grep bad "a b.h" "$source"
"""


class TidyTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="tidy test ")))
        self.write("linter", LINTER).chmod(0o755)
        self.write(".clang-tidy", "")
        self.write("a b.h", "// good")
        source = str(self.write("a.cc", '#include "a b.h"'))
        command = shlex.join(["c++", "-O1", "-o", "a.o", "-c", source])
        entry = {"file": source, "directory": str(self.folder), "command": command}
        self.write("compile_commands.json", json.dumps([entry, entry]))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def status_and_runs(self):
        log = self.write("log", "")
        paths = [self.folder / "linter", self.folder]
        done = subprocess.run(
            [sys.executable, "tools/tidy.py", *paths],
            env={**os.environ, "XDG_CACHE_HOME": str(self.folder)},
            capture_output=True,
            check=False,
        )
        return done.returncode, len(log.read_text().splitlines())

    def test_a_pass_holds_until_a_header_or_the_checks_change(self):
        self.assertEqual(self.status_and_runs(), (0, 1))
        self.assertEqual(self.status_and_runs(), (0, 0))
        self.write(".clang-tidy", "Checks: more")
        self.assertEqual(self.status_and_runs(), (0, 1))
        self.write("a b.h", "// bad")
        self.assertEqual(self.status_and_runs(), (1, 1))
        self.assertEqual(self.status_and_runs(), (1, 1))

    def test_sources_compiled_together_are_checked_together_and_alone_if_that_fails(self):
        (self.folder / "Unity").mkdir()
        lines = [f'#include "{self.write(f"{name}.cc", "")}"\n' for name in "abc"]
        unit = str(self.write("Unity/unity_0_cxx.cxx", "".join(lines)))
        entry = {"file": unit, "directory": str(self.folder), "command": "c++ -o u.o"}
        self.write("compile_commands.json", json.dumps([entry]))
        self.write("c.cc", "// bad")
        self.assertEqual(self.status_and_runs(), (1, 4))
        self.assertEqual(self.status_and_runs(), (1, 1))
        self.write(".clang-tidy", "Checks: more")
        self.write("c.cc", "")
        self.assertEqual(self.status_and_runs(), (0, 1))
        self.assertEqual(self.status_and_runs(), (0, 0))

    def test_a_build_without_sources_fails(self):
        self.write("compile_commands.json", "[]")
        self.assertEqual(self.status_and_runs(), (1, 0))
