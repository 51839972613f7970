"""Translates the GPU kernels to Metal's shading language, with glslang and SPIRV-Cross.

The result is committed, so that a Mac needs neither, and compiles the text that was tested. It is
that of Debian 12's glslang-tools and spirv-cross: other versions may write another text.
"""

import argparse
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

SRC = Path(__file__).resolve().parents[2] / "src"
KERNELS = SRC / "compute/gpu/kernels"
GENERATED = SRC / "compute/gpu/metal/generated"
COMMAND = "python3 tools/metal/generate.py"

WRAPPER = """\
#version 460
#extension GL_GOOGLE_include_directive : require
#include "compute/gpu/kernels/dialect.glsl"
#include "compute/gpu/kernels/{name}.comp"
"""

# Even in its safe mode, Metal fuses multiplies and adds unless it is told not to.
HEADER = """\
// Generated from kernels/{name}.comp by `{command}`. Do not edit.
// SourceOf defines VARIANT_0, VARIANT_1 and FLUSHES.

#include <metal_stdlib>

#pragma METAL fp contract(off)
#pragma clang diagnostic ignored "-Wunused-variable"

"""

ENTRY_POINT = """
[[max_total_threads_per_threadgroup({threads})]]
kernel void main0(constant Constants& constants [[buffer(0)]],
                  uint3 thread_id [[thread_position_in_threadgroup]],
                  uint3 group_id [[threadgroup_position_in_grid]])
{{
{variables}    Main(constants, thread_id, group_id{arguments});
}}
"""

MACROS = ("VARIANT_0", "VARIANT_1", "FLUSHES")  # By the number of the specialization constant.

OP_NAME, OP_FUNCTION, OP_LOOP_MERGE = 5, 54, 246
LOOP_PRAGMAS = {  # By SPIR-V's loop control.
    0: None,
    1: "#pragma clang loop unroll(full)",
    2: "#pragma clang loop unroll(disable)",
}


def replace_once(pattern: str, new: str | Callable[[re.Match[str]], str], text: str) -> str:
    result, count = re.subn(pattern, new, text, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"SPIRV-Cross's output has {count} matches of {pattern}, and not one")
    return result


def list_loop_controls(module: bytes) -> dict[str, list[int]]:
    """Each function's loops, in the order of its text."""
    words = struct.unpack(f"<{len(module) // 4}I", module)
    names: dict[int, str] = {}
    controls: dict[str, list[int]] = {}
    function = ""
    at = 5
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode == OP_NAME:  # glslang appends the types of a function's parameters.
            names[words[at + 1]] = re.split(rb"[\0(]", module[4 * (at + 2) :], maxsplit=1)[
                0
            ].decode()
        elif opcode == OP_FUNCTION:
            function = names[words[at + 2]]
        elif opcode == OP_LOOP_MERGE:
            controls.setdefault(function, []).append(words[at + 3])
        at += length
    return controls


def restore_loop_hints(text: str, module: bytes) -> str:
    """SPIRV-Cross drops them, and an array stays in registers only if its loops are unrolled."""
    controls = list_loop_controls(module)
    lines = []
    function = ""
    for line in text.splitlines(keepends=True):
        if signature := re.match(r"\w[\w ]* (\w+)\(.*\)$", line):
            function = signature[1].replace("main0", "main")
        elif loop := re.match(r"( +)(for|while) \(", line):
            pragma = LOOP_PRAGMAS[controls[function].pop(0)]
            lines += [f"{loop[1]}{pragma}\n"] if pragma else []
        lines.append(line)
    if any(controls.values()):
        raise ValueError(f"SPIRV-Cross's output lacks some loops of {controls}")
    return "".join(lines)


def choose_variants_by_macros(text: str) -> str:
    """SPIRV-Cross makes a macro of a constant that sizes an array, and else a function constant."""
    text = re.sub(r"#ifndef SPIRV_CROSS_CONSTANT_ID_.*\n.*\n#endif\n", "", text)
    text = re.sub(r"SPIRV_CROSS_CONSTANT_ID_(\d)", lambda found: MACROS[int(found[1])], text)
    return re.sub(
        r"constant (\w+ \w+)_tmp \[\[function_constant\((\d)\)\]\];\n.*",
        lambda found: f"constant {found[1]} = {MACROS[int(found[2])]};",
        text,
    )


def split_entry_point(text: str) -> str:
    """Moves the body to Main, to which a test in C++ can hand threadgroup memory of its own."""
    size = r"constant uint3 gl_WorkGroupSize [^\n]* = uint3\((\d+)u, 1u, 1u\);\n"
    (threads,) = re.findall(size, text)
    text = replace_once(size, "", text)
    variable = r"    threadgroup (\w+) (\w+)\[(\w+)\];\n"
    variables = list(re.finditer(variable, text))
    text = re.sub(variable, "", text)
    parameters = "".join(found.expand(r", threadgroup \1 (&\2)[\3]") for found in variables)
    text = replace_once(
        r"kernel void main0\((constant Constants& \w+) \[\[buffer\(0\)\]\], "
        r"(uint3 gl_LocalInvocationID) \[\[thread_position_in_threadgroup\]\], "
        r"(uint3 gl_WorkGroupID) \[\[threadgroup_position_in_grid\]\]\)",
        rf"static inline __attribute__((always_inline))\nvoid Main(\1, \2, \3{parameters})",
        text,
    )
    return (
        text.rstrip("\n")
        + "\n"
        + ENTRY_POINT.format(
            threads=threads,
            variables="".join(found[0] for found in variables),
            arguments="".join(f", {found[2]}" for found in variables),
        )
    )


def renumber_temporaries(text: str) -> str:
    """They are named by their place in the module, which moves with any edit of a shared file."""
    (constants,) = set(re.findall(r"constant Constants& (\w+)", text))
    text = re.sub(rf"\b{constants}\b", "constants", text)
    numbers: dict[str, int] = {}
    return re.sub(r"\b_\d+\b", lambda found: f"_{numbers.setdefault(found[0], len(numbers))}", text)


def mark_floats(text: str) -> str:
    """Metal has no double, so it reads these as floats anyway. Now C++ does too."""
    return re.sub(r"\b\d+\.\d+(e[-+]\d+)?\b", r"\g<0>f", text)


def translate(name: str, folder: Path) -> str:
    wrapper, module = folder / f"{name}.comp", folder / f"{name}.spv"
    wrapper.write_text(WRAPPER.format(name=name))
    # It is not optimised, since the optimiser fuses multiplies and adds. Nor is it marked
    # NoContraction, of which SPIRV-Cross would make calls that Metal may not optimise.
    flags = ["--quiet", "--target-env", "vulkan1.2", "-Od", "-DMAY_FLUSH", f"-I{SRC}"]
    subprocess.run(["glslangValidator", *flags, "-o", module, wrapper], check=True)
    # Native arrays need no overloads by address space, which C++ could not compile.
    flags = ["--msl", "--msl-version", "30100", "--msl-force-native-arrays"]
    text = subprocess.check_output(["spirv-cross", *flags, module], text=True)

    if "for (;;)" in text:  # Apple's compiler has crashed on such loops.
        sys.exit(
            f"{name}.comp has a loop that ends by `break`. Give it a condition without && or ||."
        )
    text = replace_once(r"\A.*?(?=using namespace metal;)", "", text)
    text = restore_loop_hints(text, module.read_bytes())
    text = mark_floats(split_entry_point(renumber_temporaries(choose_variants_by_macros(text))))
    return HEADER.format(name=name, command=COMMAND) + text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--check", action="store_true", help="only fail if a text is stale")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        due = {
            GENERATED / f"{kernel.stem}.metal": translate(kernel.stem, Path(folder))
            for kernel in KERNELS.glob("*.comp")
        }
    found = {path: path.read_text() for path in GENERATED.glob("*.metal")}
    stale = sorted(path for path in due.keys() | found.keys() if due.get(path) != found.get(path))
    if args.check and stale:
        names = ", ".join(path.name for path in stale)
        sys.exit(f"Metal's source is stale ({names}). To regenerate it, run: {COMMAND}")
    for path in stale:
        if path in due:
            path.write_text(due[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
