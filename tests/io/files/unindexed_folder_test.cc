#include "io/files/unindexed_folder.h"

#include "support/files.h"

namespace deltafin::io {
namespace {

TEST(UnindexedFolder, AFolderMadeOnEitherSystemIsFound) {
  const TempFolder drive;
  std::filesystem::create_directory(drive / "linux");
  std::filesystem::create_directory(drive / "mac.noindex");
  EXPECT_EQ(UnindexedFolder(drive / "linux"), drive / "linux");
  EXPECT_EQ(UnindexedFolder(drive / "mac"), drive / "mac.noindex");
}

}  // namespace
}  // namespace deltafin::io
