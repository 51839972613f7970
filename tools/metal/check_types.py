"""Has Clang check the generated Metal source as C++ for OpenCL.

That language has Metal's address spaces and vectors. Plain C++ has neither, and so the tests accept
much that Apple's compiler would refuse.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
GENERATED = HERE.parents[1] / "src/compute/gpu/metal/generated"

FLAGS = [
    *("-x", "clcpp", "--target=spir64", "-cl-no-stdinc", f"-I{HERE}", "-fsyntax-only"),
    *("-Xclang", "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64"),  # Metal has no double.
    *("-Werror", "-Wall", "-Wpre-c++17-compat"),  # Metal is C++14.
    *("-Wno-unknown-attributes", "-Wno-unknown-pragmas"),
    *("-DVARIANT_0=1u", "-DVARIANT_1=1u", "-DFLUSHES=false"),  # Variants differ only in values.
]

# A reference or pointer needs an address space in Metal, but not in OpenCL.
BARE_REFERENCE = r"(?:[(<]|, )((?:const )?\w+(?:[&*]| \(&))"


def passes(program: str, path: Path) -> bool:
    text = path.read_text()
    if bare := re.search(BARE_REFERENCE, text):
        print(f"{path}: `{bare[1]}` has no address space", file=sys.stderr)
        return False
    # OpenCL writes a vector's constructor as a cast, and converts vectors by a function.
    text = text.replace("float2(as_type<half2>", "Widen(as_type<half2>")
    text = re.sub(r"\b(uint|float)[24](?=\()", r"(\g<0>)", text)
    text = f'#line 1 "{path}"\n{text}'
    return (
        subprocess.run([program, *FLAGS, "-"], input=text, text=True, check=False).returncode == 0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("program", help="Clang's name")
    program = parser.parse_args().program
    results = [passes(program, path) for path in sorted(GENERATED.glob("*.metal"))]
    print(f"{sum(results)} of {len(results)} texts passed")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
