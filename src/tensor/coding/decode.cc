#include "tensor/coding/decode.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace deltafin {
namespace {

[[noreturn]] void FailOnCodedExpert(const char* fault) {
  Fail(ErrorKind::kCorrupt, "a coded expert {}; run `deltafin doctor --repair` on the store",
       fault);
}

}  // namespace

void CheckCodedExpert(const CodedExpert& expert) {
  if (expert.bytes < LeastCodedBytes(expert.groups)) FailOnCodedExpert("is too short");
  PrefixCodes codes;
  std::memcpy(&codes, expert.data, sizeof codes);
  for (const PrefixCode& code : codes) {
    if (code.short_heads < 1 || code.short_heads > kTailedHead ||
        std::ranges::max(code.values) > 15)
      FailOnCodedExpert("has a bad prefix code");
  }
  const size_t streams = CountStreams(expert.groups);
  bool is_sound = OffsetOfStream(expert, 0) == FirstStreamOffset(expert.groups) &&
                  OffsetOfStream(expert, streams) == expert.bytes;
  for (size_t stream = 0; stream < streams; ++stream) {
    const size_t end = OffsetOfStream(expert, stream + 1);
    is_sound &= end % 4 == 0 && end >= OffsetOfStream(expert, stream) +
                                           ExceptionsOffset(GroupsOfStream(expert.groups, stream));
  }
  if (!is_sound) FailOnCodedExpert("has a bad directory");
}

void DecodeStreams(const CodedExpert& expert, size_t first, size_t count, std::byte* values,
                   std::byte* scales, const StreamCoder& coder) {
  DELTAFIN_ASSERT(expert.groups % kCodedGroupStep == 0);
  coder.decode(expert, first, count, values, scales);
}

void RestoreExpert(const CodedExpert& expert, std::span<const std::byte> zero_signs,
                   std::span<std::byte> plain, const StreamCoder& coder) {
  DELTAFIN_ASSERT(plain.size() == expert.plain_bytes());
  CheckCodedExpert(expert);
  constexpr size_t kStreamsInCache = 16;
  const size_t streams = CountStreams(expert.groups);
  // A stream might take more signs than are left, so it takes them from a copy.
  std::array<std::byte, 1 + kStreamGroups * kMxfp4Group / 8 + kBitSlackBytes> signs{};
  size_t zeros = 0;
  for (size_t stream = 0; stream < streams; ++stream) {
    const size_t group = stream * kStreamGroups;
    std::byte* values = &plain[group * kGroupValueBytes];
    if (stream % kStreamsInCache == 0) {
      DecodeStreams(expert, stream, std::min(kStreamsInCache, streams - stream), values,
                    &plain[expert.value_bytes() + group], coder);
    }
    const std::span left = zero_signs.subspan(zeros / 8);
    std::ranges::copy(left.first(std::min(left.size(), signs.size())), signs.begin());
    zeros = RoundDown(zeros, 8) + coder.sign_zeros(signs.data(), zeros % 8,
                                                   GroupsOfStream(expert.groups, stream), values);
    if (DivideUp(zeros, 8) > zero_signs.size())
      FailOnCodedExpert("has too few signs for its zeros");
  }
  if (DivideUp(zeros, 8) != zero_signs.size())
    FailOnCodedExpert("has too many signs for its zeros");
}

}  // namespace deltafin
