"""Each folder of src/ may include only the layers before it."""

import re
import unittest
from pathlib import Path

LAYERS = re.findall(r"set\(layers ([^)]+)\)", Path("CMakeLists.txt").read_text())[0].split()
SOURCE_SUFFIXES = {".h", ".cc", ".cu", ".cuh"}
GENERATED = ["kernel_texts.inc", "metal_texts.inc"]
# Quoted includes name their layer first. In angle brackets, only our own layers are of interest.
INCLUDE = re.compile(rf'^\s*#\s*include\s*(?:"|<(?=(?:{"|".join(LAYERS)})/))([^">]+)', re.MULTILINE)


def forbidden_includes(layer: str, source: str) -> list[str]:
    # Text knows no tensor, so it sees nothing of the layers that lie between.
    allowed = ["base", "text"] if layer == "text" else LAYERS[: LAYERS.index(layer) + 1]
    return [
        header
        for header in INCLUDE.findall(source)
        if header.split("/")[0] not in [*allowed, "hwy", *GENERATED] or ".." in header
    ]


def backend_includes(source: str) -> list[str]:
    """Headers in a back end's folder, and those of the CPU back end's vector library."""
    return re.findall(r'#\s*include\s*["<](compute/\w+/[^">]+|hwy/[^">]+)', source)


def words_of_code(source: str) -> set[str]:
    """Its identifiers and strings, cut into words in lower case. JSON files are data."""
    code = re.sub(r'//.*|R"json\((?s:.*?)\)json"', "", source)
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", code)}


class LayeringTest(unittest.TestCase):
    def test_sources_include_only_earlier_layers(self) -> None:
        sources = [path for path in Path("src").rglob("*") if path.suffix in SOURCE_SUFFIXES]
        self.assertTrue(sources)
        for path in sources:
            with self.subTest(str(path)):
                layer = path.parts[1]
                self.assertIn(layer, LAYERS)
                self.assertEqual(forbidden_includes(layer, path.read_text(encoding="utf-8")), [])

    def test_no_code_outside_compute_includes_a_back_ends_header(self) -> None:
        for root in ("src", "tests", "bench"):
            for path in Path(root).rglob("*"):
                if path.suffix in SOURCE_SUFFIXES and path.parts[1] != "compute":
                    headers = backend_includes(path.read_text(encoding="utf-8"))
                    # The emulated device is the tests' own.
                    headers = [name for name in headers if not Path("tests", name).exists()]
                    # The store needs the experts' coder, so that has vector code of its own.
                    if path.is_relative_to("src/tensor/coding/vector"):
                        headers = [name for name in headers if not name.startswith("hwy/")]
                    self.assertEqual(headers, [], path)

    def test_only_a_back_ends_folder_and_the_registry_name_it(self) -> None:
        gpus = [path.parent.name for path in Path("src/compute/gpu").glob("*/CMakeLists.txt")]
        self.assertLessEqual({"cuda", "vulkan"}, set(gpus))
        for path in Path("src").rglob("*"):
            if path.is_dir() or "gpu" in path.parts or path.name == "drivers.inc":
                continue
            words = words_of_code(path.read_text(encoding="utf-8"))
            self.assertEqual([name for name in gpus if name in words], [], path)

    def test_finds_a_name_only_as_a_whole_word_of_code(self) -> None:
        words = words_of_code("MakeCudaBackend(ownership, amd64, HIP_X);  // metal")
        self.assertEqual(words & {"cuda", "hip", "amd", "metal", "ship"}, {"cuda", "hip"})
        self.assertEqual(
            words_of_code('a = R"json({"source":\n"metal"})json"; cuda'), {"a", "cuda"}
        )

    def test_notices_a_back_ends_header(self) -> None:
        self.assertEqual(backend_includes('#include "compute/backend.h"'), [])
        for header in ("compute/cpu/kernels.h", "compute/gpu/cuda/runtime.h", "hwy/highway.h"):
            self.assertEqual(backend_includes(f'#include "{header}"'), [header])

    def test_notices_each_kind_of_breach(self) -> None:
        for layer, line in [
            ("io", '#include "format/config.h"'),
            ("io", "#include <format/config.h>"),
            ("io", '#include "base/../model/model.h"'),
            ("text", '#include "io/drive.h"'),
            ("base", '#include "support/files.h"'),
        ]:
            with self.subTest(line):
                self.assertEqual(len(forbidden_includes(layer, f"#pragma once\n{line}\n")), 1)
