"""Checks the formula against the scripts, and runs scripts/build against a stand-in for brew."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BREW = """#!/bin/sh
case $1 in
  --prefix) echo "$PREFIX" ;;
  install) shift; echo "$@" >>"$PREFIX/installs"; for name; do mkdir "$PREFIX/opt/$name"; done ;;
esac
"""
CMAKE = """#!/bin/sh
mkdir -p build
echo "the CPU" >build/devices.txt
[ "$1" != --preset ] || echo "$CMAKE_PREFIX_PATH" >"$PREFIX/searched"
"""


def formulae_of_the_scripts():
    script = 'source scripts/common.sh; echo "${build_packages[@]#*:}"'
    return set(subprocess.check_output(["bash", "-c", script], text=True).split())


class HomebrewTest(unittest.TestCase):
    def test_the_formula_depends_on_what_the_scripts_install(self):
        text = Path("Formula/deltafin.rb").read_text()
        named = set(re.findall(r'^  depends_on "(.+?)"', text, re.MULTILINE))
        # These two only speed up later builds.
        self.assertEqual(named, formulae_of_the_scripts() - {"ccache", "ninja"})

    def test_a_build_installs_what_is_missing_once_and_finds_unlinked_formulae(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="brew test ")))
        shutil.copytree("scripts", folder / "scripts")
        (folder / "opt/fmt").mkdir(parents=True)
        (folder / "bin").mkdir()
        for name in ("bash", "dirname", "mkdir"):
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for name, text in (("brew", BREW), ("cmake", CMAKE)):
            (folder / "bin" / name).write_text(text)
            (folder / "bin" / name).chmod(0o755)
        # The stand-ins stay ahead of a real Homebrew, which the scripts put first.
        common = folder / "scripts/common.sh"
        common.write_text(common.read_text().replace("/opt/homebrew/bin", os.devnull))

        environment = {"PATH": str(folder / "bin"), "PREFIX": str(folder), "OSTYPE": "darwin24"}
        for _ in range(2):
            subprocess.run([folder / "scripts/build"], env=environment, check=True)
        (installed,) = (folder / "installs").read_text().splitlines()
        self.assertEqual(set(installed.split()), formulae_of_the_scripts() - {"fmt"})
        searched = (folder / "searched").read_text().rstrip("\n").split(":")
        self.assertEqual(searched[0], str(folder))
        self.assertIn(str(folder / "opt/openssl@3"), searched)
