"""The check of the Metal host's messages must notice each kind of mistake."""

import tempfile
import unittest
from pathlib import Path

from tools.metal.check_api import Headers, find_faults

# In the forms of metal-cpp.
HEADER = """
_MTL_PRIVATE_DEF_CLS(MTLKettle);
_MTL_PRIVATE_DEF_SEL(pour_into_,
    "pour:into:");
_MTL_ENUM(NS::Integer, Heat) {
    HeatHigh = 1 << 3,
};
struct Size
{
    NS::UInteger width;
};
class Kettle : public NS::Referencing<Kettle, Vessel>
extern "C" MTL::Kettle* MTLCreateKettle();
_MTL_INLINE bool MTL::Vessel::pour(const MTL::Vessel* target, NS::UInteger amount) const
{
    return Object::sendMessage<bool>(this, _MTL_PRIVATE_SEL(pour_into_), amount, target);
}
"""
API = """
inline constexpr const char* kClassName<Kettle> = "MTLKettle";
struct Size {
  uint64_t width;
};
enum class Heat : int64_t { kHeatHigh = 8 };
inline constexpr Message<bool(Kettle*, uint64_t, Kettle*)> kPour{"pour:into:"};
extern "C" Kettle* MTLCreateKettle();
"""


class MetalApiTest(unittest.TestCase):
    def setUp(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Kettle.hpp").write_text(HEADER)
            self.headers = Headers(Path(folder))

    def test_agreement_passes(self):
        self.assertEqual(list(find_faults(API, self.headers)), [])

    def test_each_mistake_is_found(self):
        for right, wrong in (
            ('"pour:into:"', '"pour:onto:"'),
            ("bool(", "void("),
            ("(Kettle*,", "(Cup*,"),
            ("(Kettle*,", "(Class<Kettle>*,"),
            ("uint64_t, Kettle*", "Kettle*, uint64_t"),
            ("uint64_t, Kettle*", "uint32_t, Kettle*"),
            ("uint64_t, Kettle*", "uint64_t, Cup*"),
            (", Kettle*)", ")"),
            ("kPour{", "kPour = {"),
            ("= 8", "= 4"),
            ("Heat : int64_t", "Heat : int"),
            ('"MTLKettle"', '"MTLKetle"'),
            ("CreateKettle", "MakeKettle"),
            ("uint64_t width", "uint32_t width"),
        ):
            with self.subTest(wrong):
                self.assertEqual(len(list(find_faults(API.replace(right, wrong), self.headers))), 1)

    def test_the_host_sends_only_the_listed_messages(self):
        for path in Path("src").rglob("*.[hc]*"):
            if path.name not in ("api.h", "objc.h"):
                self.assertNotRegex(path.read_text(), r"objc_|sel_registerName|mtl::Message", path)
