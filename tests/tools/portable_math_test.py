"""No logit, token or probability may depend on which C or C++ library the program runs with."""

import re
import unittest
from pathlib import Path

SOURCE_SUFFIXES = {".h", ".cc", ".cu", ".cuh", ".inc"}
# Square roots, fused multiply-adds, rounding and remainders are exact or correctly rounded
# everywhere, so they may be used.
INEXACT = (
    r"exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|cbrt|hypot|a?(?:sin|cos|tan)h?|sincos|atan2|erfc?"
    r"|[lt]gamma"
)
UNPORTABLE = re.compile(
    rf"(?<![\w.>])(?:__builtin_|__)?(?:{INEXACT})[fl]?\s*\("
    rf"|std::(?:(?:{INEXACT})[fl]?|\w+_distribution|generate_canonical|shuffle|sample|lerp"
    r"|(?:transform_)?reduce)\b"
    r"|\blong double\b|hwy/contrib/math"
)
# These decide only when and where work is done, or time it.
EXEMPT = (
    "base/sizes.cc",
    "hub/http/retry.cc",
    "install/",
    "io/reader/",
    "measure/kernels/",
    "plan/",
    "weights/experts/heat.cc",
    "weights/experts/hit_rate.cc",
)


def unportable_uses(source: str) -> list[str]:
    return UNPORTABLE.findall(re.sub(r"//.*", "", source))


class PortableMathTest(unittest.TestCase):
    def test_results_depend_on_no_library(self) -> None:
        sources = [path for path in Path("src").rglob("*") if path.suffix in SOURCE_SUFFIXES]
        self.assertTrue(sources)
        for path in sources:
            if not path.relative_to("src").as_posix().startswith(EXEMPT):
                with self.subTest(str(path)):
                    uses = unportable_uses(path.read_text(encoding="utf-8"))
                    self.assertEqual(uses, [], "use base/portable_math.h or base/random.h")

    def test_notices_each_kind_of_use(self) -> None:
        for line in [
            "y = std::exp(x);",
            "y = ::powf(x, 2);",
            "y = __builtin_log2(x);",
            "y = tanh (x);",
            "transform(values, std::cos);",
            "std::normal_distribution<float> normal;",
            "long double sum;",
        ]:
            with self.subTest(line):
                self.assertEqual(len(unportable_uses(line)), 1)

    def test_lets_exact_functions_and_comments_pass(self) -> None:
        code = "portable::Exp(std::sqrt(std::ldexp(turn.cos, 2)));  // exp(x)\ncatalog(x);"
        self.assertEqual(unportable_uses(code), [])
