#include "io/checksum/checksum.h"

#include <gtest/gtest.h>

#include <string>

#include "io/checksum/checksum_targets.h"

namespace deltafin::io {
namespace {

// The input of xxHash's own sanity check.
std::string SanityBytes(size_t count) {
  std::string bytes(count, '\0');
  uint64_t state = 2654435761;
  for (char& byte : bytes) {
    byte = static_cast<char>(state >> 56);
    state *= 11400714785074694797U;
  }
  return bytes;
}

TEST(Checksum, GivesThePublishedValuesOfXxh3) {
  EXPECT_EQ(Checksum(SanityBytes(0)), 0x2D06800538D394C2);
  EXPECT_EQ(Checksum(SanityBytes(195)), 0xCD94217EE362EC3A);
  EXPECT_EQ(Checksum(SanityBytes(2367)), 0xCB37AEB9E5D361ED);
}

TEST(Checksum, IsTheSameOnEveryInstructionSet) {
  const std::string bytes = SanityBytes(300'000);
  for (size_t count = 0; count < bytes.size() - 64; count += 1 + count / 16) {
    const std::string_view part = std::string_view(bytes).substr(count % 64, count);
    for (const ChecksumFunction function : UsableChecksumFunctions()) {
      ASSERT_EQ(function(part.data(), part.size()), Checksum(part)) << count;
    }
  }
}

}  // namespace
}  // namespace deltafin::io
