#include "store/drives/placement.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace deltafin::store {
namespace {

using testing::ElementsAre;

std::vector<uint64_t> Share(const std::vector<DriveSpace>& drives, uint64_t bytes, double copies) {
  std::vector<uint64_t> held;
  for (const DriveShare& share : ShareAmongDrives(drives, bytes, copies))
    held.push_back(share.bytes);
  return held;
}

TEST(Placement, FollowsTheRates) {
  EXPECT_THAT(Share({{"a", 6, 1000, 1}, {"b", 2, 1000, 2}}, 800, 0), ElementsAre(600, 200));
}

TEST(Placement, GivesWhatAFullDriveCannotTakeToTheOthersByRate) {
  EXPECT_THAT(Share({{"a", 9, 200, 1}, {"b", 2, 1000, 2}, {"c", 1, 1000, 3}}, 800, 0),
              ElementsAre(200, 400, 200));
}

TEST(Placement, CountsTheRoomOfOneFileSystemOnce) {
  EXPECT_THAT(Share({{"a", 1, 200, 1}, {"b", 1, 200, 1}, {"c", 1, 1000, 2}}, 900, 0),
              ElementsAre(100, 100, 700));
}

TEST(Placement, PutsCopiesOnEveryDrive) {
  EXPECT_THAT(Share({{"a", 3, 1000, 1}, {"b", 1, 1000, 2}}, 800, 0.5), ElementsAre(700, 500));
}

TEST(Placement, SaysWhatIsLacking) {
  const std::vector<DriveSpace> drives = {{"a", 1, 100, 1}, {"b", 1, 500, 2}};
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"200 B more"}, [&] { Share(drives, 800, 0); }));
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"a lacks 300 B"}, [&] { Share(drives, 400, 1); }));
}

}  // namespace
}  // namespace deltafin::store
