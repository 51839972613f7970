"""Each folder of src/ may include only the layers before it."""

import re
import unittest
from pathlib import Path

LAYERS = re.findall(r"set\(layers ([^)]+)\)", Path("CMakeLists.txt").read_text())[0].split()
SOURCE_SUFFIXES = {".h", ".cc", ".cu", ".cuh"}
# Quoted includes name their layer first. In angle brackets, only our own layers are of interest.
INCLUDE = re.compile(rf'^\s*#\s*include\s*(?:"|<(?=(?:{"|".join(LAYERS)})/))([^">]+)', re.MULTILINE)


def forbidden_includes(layer: str, source: str) -> list[str]:
    # Text knows no tensor, so it sees nothing of the layers that lie between.
    allowed = ["base", "text"] if layer == "text" else LAYERS[: LAYERS.index(layer) + 1]
    return [
        header
        for header in INCLUDE.findall(source)
        if header.split("/")[0] not in [*allowed, "hwy"] or ".." in header
    ]


class LayeringTest(unittest.TestCase):
    def test_sources_include_only_earlier_layers(self) -> None:
        sources = [path for path in Path("src").rglob("*") if path.suffix in SOURCE_SUFFIXES]
        self.assertTrue(sources)
        for path in sources:
            with self.subTest(str(path)):
                layer = path.parts[1]
                self.assertIn(layer, LAYERS)
                self.assertEqual(forbidden_includes(layer, path.read_text(encoding="utf-8")), [])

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
