#include "weights/sharing/link.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <semaphore>

#include "compute/emulated/emulated_device.h"
#include "open/open_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr MatrixShape kOffered = {Encoding::kBf16, 10 * kWidthStep, 128};
constexpr size_t kRowsInFlight = Link::kChunksInFlight * kWidthStep;

class HeldFence final : public Fence {
 public:
  void Wait() override { std::shared_future(passed_).wait(); }
  void Pass() { promise_.set_value(); }

 private:
  std::promise<void> promise_;
  std::shared_future<void> passed_ = promise_.get_future().share();
};

// Each chunk has kWidthStep rows, and waits at a gate.
class LinkTest : public testing::Test {
 protected:
  LinkTest() {
    WatchUploads(*card, [this] {
      begun.release();
      gate.acquire();
      if (fails) throw Error(ErrorKind::kDevice, "the link is down");
    });
  }

  Link::Ticket Offer(size_t rows, std::shared_ptr<Fence> free_after = nullptr) {
    return link.Start({.from = {kOffered, from.data()},
                       .to = to.data() + offers++ * kOffered.bytes(),
                       .rows = rows,
                       .free_after = std::move(free_after)});
  }
  size_t UploadedRows() const { return UploadedBytes(*card) / kOffered.row_bytes(); }

  std::counting_semaphore<> begun{0};
  std::counting_semaphore<> gate{0};
  std::atomic<bool> fails = false;
  const Catalog catalog = OpenModel(GoldenPath("tiny-k3"));
  io::Reader reader{catalog.table, io::OpenUncached(catalog.table)};
  const std::unique_ptr<Backend> card = EmulatedBackend(EmulatedMemory::kOwn).make({});
  const Buffer from = card->ram().Allocate(kOffered.bytes(), "a matrix");
  const Buffer to = card->pool().Allocate(2 * kOffered.bytes(), "two copies");
  size_t offers = 0;
  Loader loader{reader, *card};
  Link link{loader, 0, 1};
};

TEST_F(LinkTest, OneChunkAtATimeCrossesBesideANeededUpload) {
  const UploadPart expert = {{from.data(), kOffered.bytes()}, to.data() + kOffered.bytes()};
  std::future<void> needed =
      std::async(std::launch::async, [&] { loader.UploadNow(0, {&expert, 1}, true); });
  begun.acquire();
  const Link::Ticket offer = Offer(kOffered.rows);
  begun.acquire();
  EXPECT_FALSE(begun.try_acquire_for(std::chrono::milliseconds(50)));
  gate.release(100);
  needed.get();
  EXPECT_FALSE(link.Wait(offer));
  EXPECT_EQ(link.ProgressOf(offer).arrived, kOffered.rows);
}

TEST_F(LinkTest, AnUploadIsAddedBeforeOrAfterAReadHasEnded) {
  gate.release(100);
  const StoredWeights expert = catalog.LocateExpert(0);
  const Buffer host = card->ram().Allocate(expert.layout.bytes, "an expert");
  const Buffer device = card->pool().Allocate(DeviceLayout(expert.layout).bytes, "an expert");
  for (const bool is_late : {false, true}) {
    const size_t before_bytes = UploadedBytes(*card);
    const uint64_t ended = loader.ended_count();
    const Loader::Ticket read = loader.Start(expert, {.host = host.data()}, io::Urgency::kNeeded);
    if (is_late) loader.WaitUntilMoreEnd(ended, {});
    loader.AddUpload(read, {.device = device.data()});
    EXPECT_FALSE(loader.Wait(read));
    EXPECT_EQ(UploadedBytes(*card) - before_bytes, expert.stored_bytes());
  }
}

TEST_F(LinkTest, AShortenedOfferEndsWithTheChunksInFlightAndTheNextBegins) {
  const Link::Ticket first = Offer(kOffered.rows);
  const Link::Ticket second = Offer(3 * kWidthStep);
  for (size_t chunk = 0; chunk < Link::kChunksInFlight; ++chunk) begun.acquire();
  EXPECT_EQ(link.ProgressOf(first).arrived, 0);
  EXPECT_EQ(link.BacklogBytes(), (13 * kWidthStep - kRowsInFlight) * kOffered.row_bytes());
  EXPECT_EQ(link.Shorten(first, 0), kRowsInFlight);
  gate.release(100);
  EXPECT_FALSE(link.Wait(first));
  EXPECT_FALSE(link.Wait(second));
  EXPECT_EQ(link.ProgressOf(first).arrived, kRowsInFlight);
  EXPECT_EQ(UploadedRows(), kRowsInFlight + 3 * kWidthStep);
}

TEST_F(LinkTest, NothingIsOverwrittenBeforeItsFence) {
  gate.release(100);
  const auto fence = std::make_shared<HeldFence>();
  const Link::Ticket ticket = Offer(kOffered.rows, fence);
  EXPECT_FALSE(begun.try_acquire_for(std::chrono::milliseconds(20)));
  fence->Pass();
  EXPECT_FALSE(link.Wait(ticket));
  EXPECT_EQ(UploadedRows(), kOffered.rows);
}

TEST_F(LinkTest, AFailureEndsOnlyItsOffer) {
  gate.release(100);
  fails = true;
  const Link::Ticket failed = Offer(kOffered.rows);
  EXPECT_TRUE(link.Wait(failed));
  EXPECT_EQ(link.ProgressOf(failed).arrived, 0);
  fails = false;
  EXPECT_FALSE(link.Wait(Offer(kOffered.rows)));
  EXPECT_EQ(UploadedRows(), kOffered.rows);
}

}  // namespace
}  // namespace deltafin
