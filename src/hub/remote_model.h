#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/store/item.h"
#include "format/store/manifest.h"
#include "hub/client.h"

namespace deltafin {

// The files of a model on the hub. Those that the Hugging Face cache or the model's source folder
// has are read from there. Any thread may call it.
class RemoteModel {
 public:
  RemoteModel(std::shared_ptr<HubClient> client, StoredModel model);

  // Such as "moonshotai/Kimi-K3/config.json".
  std::string NameOf(size_t file) const;
  std::optional<std::filesystem::path> FindLocalCopy(size_t file) const;
  bool IsWithinReach(size_t file) const;
  // The file comes from the hub from now on. Returns the copy that it came from, if any.
  std::optional<std::filesystem::path> PassOverLocalCopy(size_t file);
  // The same with a notice, after a wrong digest.
  void DistrustLocalCopy(size_t file);

  // Fills a buffer for each list of extents. Extents that touch take one request. Only the lengths
  // are checked.
  void Read(std::span<const std::vector<Extent>> extents,
            std::span<const std::span<std::byte>> into, const Errand& errand) const;
  Bytes Read(const std::vector<Extent>& extents, const Errand& errand) const;
  // Reads again until the bytes have a checksum that they had before: one of `known`, or an earlier
  // read's. It is the only check that there is for a part of a file.
  Bytes ReadUntilRepeated(const std::vector<Extent>& extents, std::vector<uint64_t> known,
                          const Errand& errand) const;
  // Checked against its digest.
  std::string ReadWhole(size_t file, const Errand& errand);

 private:
  void Read(size_t file, const FileRange& range, const Errand& errand) const;

  std::shared_ptr<HubClient> client_;
  StoredModel model_;
  HubOrigin origin_;
  std::vector<std::atomic<bool>> is_distrusted_;
};

}  // namespace deltafin
