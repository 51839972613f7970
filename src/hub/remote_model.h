#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/http/client.h"
#include "hub/local_copies.h"
#include "store/layout/item.h"
#include "store/layout/manifest.h"

namespace deltafin::hub {

// The files of a model on the hub, which are read from local copies where there are any. Any thread
// may call it.
class RemoteModel {
 public:
  RemoteModel(std::shared_ptr<HubClient> client, store::StoredModel model);

  // Such as "moonshotai/Kimi-K3/config.json".
  std::string NameOf(size_t file) const;
  bool IsWithinReach(size_t file) const;
  LocalCopies& copies() const { return copies_; }

  // Fills a buffer for each list of extents. Extents that touch take one request. Only the
  // replies' headers and lengths are checked.
  void Read(std::span<const std::vector<io::Extent>> extents,
            std::span<const std::span<std::byte>> into, const RequestContext& context) const;
  Bytes Read(const std::vector<io::Extent>& extents, const RequestContext& context) const;
  // Reads again until the bytes have a checksum that they had before: one of `known`, or an earlier
  // read's. It is the only check that there is for a part of a file.
  Bytes ReadUntilRepeated(const std::vector<io::Extent>& extents, std::vector<uint64_t> known,
                          const RequestContext& context) const;
  // Reads a whole file, and checks it against its digest.
  std::string ReadWhole(size_t file, const RequestContext& context) const;

 private:
  void Read(size_t file, const FileRange& range, const RequestContext& context) const;
  std::string FindXetHash(size_t file, const RequestContext& context) const;

  std::shared_ptr<HubClient> client_;
  store::StoredModel model_;
  store::HubOrigin origin_;
  mutable LocalCopies copies_;
  mutable std::mutex xet_mutex_;
  // The files' Xet hashes by digest, which are listed when a reply first calls for one.
  mutable std::optional<std::map<std::string, std::string>> xet_hashes_;
};

}  // namespace deltafin::hub
