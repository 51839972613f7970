#include "compute/gpu/decoding.h"

#include <algorithm>
#include <vector>

namespace deltafin::gpu {

static_assert(kCodedStreamGroups == kStreamGroups);
static_assert(sizeof(Decoding) == 8 * sizeof(uint), "decode.comp reads a list word by word");

Decoding DecodingOf(const Context& context, const CodedExpert& expert, size_t first_group) {
  DELTAFIN_ASSERT(expert.bytes >= LeastCodedBytes(expert.groups));
  return {.coded = context.At(expert.data),
          .words = Narrow(DivideUp(expert.bytes, sizeof(uint))),
          .first_group = Narrow(first_group)};
}

void Decode(const Context& context, std::span<const Decoding> list, Address sent,
            size_t expert_groups, size_t groups) {
  size_t streams = 0;
  for (const Decoding& decoding : list)
    streams = std::max(streams, CountStreams(decoding.first_group % kStreamGroups + groups));
  ForEachBatch(DivideUp(streams, kDecodedStreams), kMostGroups, [&](size_t first, size_t count) {
    Run(context.gpu, Kernel::kDecode, {count, list.size()},
        DecodeArguments{.list = list.size() > 1 ? sent : 0,
                        .only = list.front(),
                        .expert_groups = Narrow(expert_groups),
                        .groups = Narrow(groups),
                        .first_stream = Narrow(first * kDecodedStreams)});
  });
}

void DecodeExperts(const Context& context, std::span<const CodedExpert> experts, std::byte* plain) {
  constexpr size_t kMostExperts = StagingRing::kMostBytes / sizeof(Decoding);
  ForEachBatch(experts.size(), kMostExperts, [&](size_t first, size_t count) {
    const size_t groups = experts.front().groups;
    std::vector<Decoding> list;
    for (const CodedExpert& expert : experts.subspan(first, count)) {
      DELTAFIN_ASSERT(expert.groups == groups);
      Decoding& decoding = list.emplace_back(DecodingOf(context, expert, 0));
      decoding.values = context.At(plain);
      decoding.scales = decoding.values + expert.value_bytes();
      plain += RoundUp(expert.plain_bytes(), kDeviceAlignment);
    }
    Decode(context, list, count > 1 ? context.Send<Decoding>(list) : 0, groups, groups);
  });
}

}  // namespace deltafin::gpu
