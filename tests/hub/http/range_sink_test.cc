#include "hub/http/range_sink.h"

#include <gtest/gtest.h>

namespace deltafin::hub {
namespace {

// Bytes 2 to 6 of "0123456789", into two buffers.
class RangeSinkTest : public testing::Test {
 protected:
  bool Take(const HttpReply& head, std::string_view body) {
    return sink.Take(head, std::as_bytes(std::span(body)));
  }
  static HttpReply Partial(const char* range) { return {206, {{"content-range", range}}}; }

  std::string first = "..";
  std::string second = "...";
  FileRange range = {
      2, {std::as_writable_bytes(std::span(first)), std::as_writable_bytes(std::span(second))}};
  RangeSink sink{range, 10};
};

TEST_F(RangeSinkTest, GoesOnFromWhereATransferWasCut) {
  EXPECT_EQ(sink.BeginAttempt(), "Range: bytes=2-6");
  EXPECT_TRUE(Take(Partial("bytes 2-6/10"), "234"));
  EXPECT_EQ(sink.BeginAttempt(), "Range: bytes=5-6");
  Take(Partial("bytes 5-6/10"), "56");
  EXPECT_TRUE(sink.is_full());
  EXPECT_EQ(first + second, "23456");
}

TEST_F(RangeSinkTest, TakesItsPartOfAWholeFile) {
  sink.BeginAttempt();
  EXPECT_FALSE(Take({200, {{"content-length", "10"}}}, "01234567"));
  EXPECT_TRUE(sink.is_full());
  EXPECT_EQ(first + second, "23456");
}

TEST_F(RangeSinkTest, TakesNothingOfAnyOtherReply) {
  for (const HttpReply& head : std::vector<HttpReply>{
           Partial("bytes 1-5/10"),
           Partial("bytes 2-7/10"),
           Partial("bytes 2-6/11"),
           Partial("bytes 2-1/10"),
           Partial("bytes 2-6/*"),
           Partial(""),
           Partial("bytes 2-4/10"),
           {206, {{"content-range", "bytes 2-6/10"}, {"content-length", "6"}}},
           {206, {{"content-range", "bytes 2-6/10"}, {"content-encoding", "gzip"}}},
           {200, {{"content-length", "5"}}},
           {200}}) {
    sink.BeginAttempt();
    EXPECT_FALSE(Take(head, "abcde"));
    EXPECT_EQ(sink.filled_bytes(), 0);
    EXPECT_NE(sink.fault(), "");
  }
}

TEST_F(RangeSinkTest, DoesNotWaitForGigabytesOfAWholeFile) {
  range.offset = 9'000'000'000;
  RangeSink far(range, 17'000'000'000);
  far.BeginAttempt();
  EXPECT_FALSE(far.Take({200, {{"content-length", "17000000000"}}}, {}));
  EXPECT_EQ(far.fault(), "it ignores ranges");
}

TEST(OriginOf, TellsHostsApart) {
  const std::string hub = OriginOf("https://huggingface.co");
  EXPECT_EQ(OriginOf("https://HuggingFace.co:443/a?b"), hub);
  for (const char* url :
       {"http://huggingface.co", "https://huggingface.co:444", "https://cdn.huggingface.co",
        "https://huggingface.co.example", "https://huggingface.co@a.example/"}) {
    EXPECT_NE(OriginOf(url), hub) << url;
  }
  EXPECT_EQ(OriginOf("file:///a"), "");
  EXPECT_EQ(OriginOf(ResolveUrl(hub + "/a", "//a.example/b")), "https://a.example:443");
}

}  // namespace
}  // namespace deltafin::hub
