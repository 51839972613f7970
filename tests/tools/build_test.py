"""Runs scripts/build and the CMake that chooses the GPUs' toolkits, against stand-ins for them."""

import os
import platform
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

# Programs and headers are found only under root/, and nothing is compiled.
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(deltafin NONE)
set(DELTAFIN_CUDA ON CACHE BOOL "")
set(DELTAFIN_VULKAN ON CACHE BOOL "")
set(CMAKE_CXX_COMPILER c++)
set(CMAKE_FIND_ROOT_PATH ${PROJECT_SOURCE_DIR}/root)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
foreach(command find_package add_library deltafin_compile_alone target_compile_options
                target_include_directories target_link_libraries)
  function(${command})
  endfunction()
endforeach()
function(enable_language)
  file(WRITE ${PROJECT_SOURCE_DIR}/chosen "${CMAKE_CUDA_COMPILER}\\n${CMAKE_CUDA_ARCHITECTURES}")
endfunction()
include(cmake/devices.cmake)
add_subdirectory(src/compute/gpu/cuda)
add_subdirectory(src/compute/gpu/vulkan)
deltafin_write_devices()
add_custom_target(deltafin COMMAND echo compiling)
"""

NVCC = """#!/bin/sh
case $1 in
  --version) echo "Cuda compilation tools, release {release}, V{release}.0" ;;
  --list-gpu-code) printf 'sm_%s\\n' {codes} ;;
  *) {compile} ;;
esac
"""
CODES = {"12.4": "50 75 80 86 89 90", "13.0": "75 80 86 89 90 100 110 103 120 121"}
REFUSAL = 'case $2 in *older*) ;; *) echo "error: unsupported GNU version!" >&2; exit 1 ;; esac'


class BuildTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="build test ")))
        for folder in ("cmake", "scripts", "src/compute/gpu/cuda", "src/compute/gpu/vulkan"):
            shutil.copytree(folder, self.folder / folder)
        shutil.copy("CMakePresets.json", self.folder)
        (self.folder / "CMakeLists.txt").write_text(PROJECT)
        # No package is missing.
        self.program("bin/apt-get", "#!/bin/sh\n")
        self.program("bin/dpkg-query", "#!/bin/sh\necho installed\n")

    def program(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def install(self, release, prefix="usr/local/cuda", compile_="true"):
        script = NVCC.format(release=release, codes=CODES[release], compile=compile_)
        self.program(f"root/{prefix}/bin/nvcc", script)

    def build(self, cmake_args=""):
        """What it prints after compiling."""
        environment = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "DELTAFIN_CMAKE_ARGS": cmake_args,
        }
        done = subprocess.run(
            [self.folder / "scripts/build"],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr.rpartition("compiling\n")[2]

    def chosen(self):
        nvcc, architectures = (self.folder / "chosen").read_text().split("\n")
        return nvcc, architectures.split(";")

    def test_a_toolkit_that_is_installed_later_is_found(self):
        first = self.build()
        self.install("13.0")
        second = self.build()
        self.assertIn("usr/local/cuda", self.chosen()[0])
        self.assertRegex(first, r"for the CPU only\. CUDA is left out, because (no nvcc|macOS)")
        self.assertRegex(second, r"for the CPU, and NVIDIA GPUs.*CUDA 13\.0")

    def test_a_refused_host_compiler_is_the_last_word_and_its_remedy_works(self):
        self.install("13.0", compile_=REFUSAL)
        self.assertRegex(
            self.build(), "(?s)for the CPU only.*unsupported GNU version.*CMAKE_CUDA_HOST_COMPILER"
        )
        self.assertIn("and NVIDIA GPUs", self.build("-DCMAKE_CUDA_HOST_COMPILER=older"))

    def test_a_toolkit_that_does_not_work_hides_no_other(self):
        self.install("12.4", "usr", compile_="false")
        self.build()
        self.install("13.0")
        self.build()
        self.assertIn("usr/local/cuda", self.chosen()[0])

    def test_new_cards_get_native_code_from_a_toolkit_that_knows_them(self):
        self.install("12.4")
        self.build()
        self.assertEqual(self.chosen()[1], ["80-real", "90-real", "90-virtual"])
        self.install("13.0")
        self.build("-DCMAKE_BUILD_TYPE=Release")
        wanted = {"80-real", "90-real", "100-real", "120-real", "90-virtual"}
        if platform.machine() == "aarch64":
            wanted |= {"110-real", "121-real"}
        self.assertEqual(set(self.chosen()[1]), wanted)

    @unittest.skipIf(platform.system() == "Darwin", "macOS does not use Vulkan")
    def test_vulkan_is_built_once_its_headers_and_compiler_are_there(self):
        self.assertRegex(self.build(), "CPU only.*Vulkan is left out.*libvulkan-dev")
        self.program("root/usr/include/vulkan/vulkan_core.h", "")
        self.assertRegex(self.build(), "CPU only.*Vulkan is left out.*glslang-tools")
        self.program("root/usr/bin/glslangValidator", "#!/bin/sh\n")
        self.assertIn("for the CPU, and GPUs with Vulkan. CUDA is left out", self.build())
        self.install("13.0")
        self.assertRegex(self.build(), r"and NVIDIA GPUs.*, and GPUs with Vulkan\.\n$")
        self.assertIn("DELTAFIN_VULKAN is off", self.build("-DDELTAFIN_VULKAN=OFF"))

    def test_the_users_own_choices_hold(self):
        self.install("13.0")
        self.assertIn("DELTAFIN_CUDA is off", self.build("-DDELTAFIN_CUDA=OFF"))
        self.assertIn("89", self.build("-DDELTAFIN_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=89"))
        self.assertEqual(self.chosen()[1], ["89"])
