// Coded experts. The first byte gives the number of groups, and the second how often the rest is
// repeated, since only an expert longer than the fuzzer's inputs is decoded in place.

#include <algorithm>

#include "fuzz/targets.h"
#include "support/plain_experts.h"
#include "tensor/coding/decode.h"

namespace deltafin::fuzz {
namespace {

// Every buffer here has its exact size, so that the sanitizer sees any access beyond it.
Bytes CopyExactly(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }

Bytes DecodeOver(std::byte fill, const CodedExpert& expert, const StreamCoder& coder) {
  Bytes values(expert.value_bytes(), fill);
  Bytes scales(expert.groups, fill);
  DecodeStreams(expert, 0, CountStreams(expert.groups), values.data(), scales.data(), coder);
  values.insert(values.end(), scales.begin(), scales.end());
  return values;
}

// Any plain expert without a NaN has one coded form, from which each coder restores it.
void CheckRoundTrips(Bytes plain, size_t groups) {
  std::ranges::replace(std::span(plain).last(groups), std::byte{255}, std::byte{254});
  const EncodedExpert expected = EncodeAtAnySize(plain, PlainCoder());
  const Bytes coded = CopyExactly(expected.coded);
  const Bytes signs = CopyExactly(expected.zero_signs);
  const CodedExpert expert = {coded.data(), coded.size(), groups};
  const Bytes positive = WithPositiveZeros(plain);
  for (const StreamCoder& coder : RunnableCoders().first(RunnableCoders().size() - 1)) {
    const EncodedExpert encoded = EncodeAtAnySize(plain, coder);
    DELTAFIN_ASSERT(encoded.coded == coded && encoded.zero_signs == signs);
    DELTAFIN_ASSERT(DecodeOver(std::byte{0}, expert, coder) == positive);
    Bytes restored(plain.size());
    RestoreExpert(expert, signs, restored, coder);
    DELTAFIN_ASSERT(restored == plain);
  }
}

}  // namespace

bool TryCodedExpert(std::string_view input) {
  if (input.size() < 2) return false;
  const size_t groups = (1 + static_cast<uint8_t>(input[0]) % 17) * kCodedGroupStep;
  const std::span rest = std::as_bytes(std::span(input.substr(2)));
  Bytes coded((1 + static_cast<uint8_t>(input[1]) % 4) * rest.size());
  for (size_t at = 0; at < coded.size(); at += rest.size()) std::ranges::copy(rest, &coded[at]);
  const CodedExpert expert = {coded.data(), coded.size(), groups};
  const bool is_well_formed = Accepts([&] { CheckCodedExpert(expert); });
  if (coded.size() < LeastCodedBytes(groups)) {
    DELTAFIN_ASSERT(!is_well_formed);
    return false;
  }

  Bytes plain;
  for (const StreamCoder& coder : RunnableCoders()) {
    plain = DecodeOver(std::byte{0}, expert, coder);
    if (&coder == &RunnableCoders().back()) break;  // It is slow.
    DELTAFIN_ASSERT(DecodeOver(std::byte{0xFF}, expert, coder) == plain);
    Bytes restored(plain.size());
    Accepts(
        [&] { RestoreExpert(expert, std::span(coded).last(coded.size() / 8), restored, coder); });
  }
  CheckRoundTrips(CopyExactly(plain), groups);
  return is_well_formed;
}

}  // namespace deltafin::fuzz
