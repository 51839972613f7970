#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/foreign/expert_file.h"
#include "format/foreign/upstream_metadata.h"
#include "io/files/file_stamp.h"
#include "store/layout/item.h"
#include "store/layout/manifest.h"

namespace deltafin::install {

// The files in which another engine keeps a model's tensors, one or an expert in each, as they were
// when it was made. It gives the items that they hold. No file stays open, and any thread may call
// it.
class LooseFiles {
 public:
  struct File {
    std::string path;
    io::FileStamp stamp;
    size_t same_as = 0;  // The first of an expert's copies that is this very file.
  };
  // Bytes of an item that lie in a tensor's file.
  struct Overlap {
    const File* file = nullptr;
    uint64_t offset = 0;
    size_t start = 0;  // In the item.
    size_t bytes = 0;
  };

  // Lists the model's imported folders, leaving out files of a wrong size. For a model that was
  // described by upstream's root alone, it also supplies the small files and the rebuilt headers.
  LooseFiles(const store::StoredModel& model, const ModelConfig& config);

  // Adds the first bytes of one of the model's files, which no loose file has.
  void SupplyStart(size_t file, std::string bytes);

  const ModelConfig& config() const { return config_; }
  // Upstream's root. Empty if there is none.
  const std::filesystem::path& root() const { return root_; }
  const ExpertFileLayout& expert_layout() const { return expert_layout_; }
  // What was left out, in a phrase for each, and how many experts' files were not.
  const std::vector<std::string>& unfit() const { return unfit_; }
  size_t expert_files() const { return expert_files_; }
  // An expert that is there only in upstream's early form.
  const std::optional<std::filesystem::path>& npz() const { return npz_; }

  // Whether the files hold all of the item.
  bool Covers(const store::Item& item) const;
  // An expert's files. Any other item has none.
  std::span<const File> CopiesOf(const store::Item& item) const;
  std::vector<Overlap> OverlapsOf(const store::Item& item) const;
  // The numbers that Read takes for a covered item: one for each different file.
  std::vector<size_t> ListCopies(const store::Item& item) const;
  // Throws if a file is gone, unreadable or badly recoded.
  Bytes Read(const store::Item& item, size_t copy) const;
  // The file that has the item's bytes, or the first of them. If none has, the name it would have.
  std::string NameOf(const store::Item& item, size_t copy) const;

 private:
  // A range of one of the model's files, which is in a loose file or in memory.
  struct Piece {
    uint64_t bytes = 0;
    File file;
    std::string text;
  };
  using PieceVisitor = std::function<void(const Piece& piece, const Overlap& overlap)>;

  void AddExperts(const std::filesystem::path& folder, std::map<size_t, std::string>& early);
  void AddTensors(const std::filesystem::path& folder, const UpstreamShard& shard, size_t file);
  void AddMetadata(const std::filesystem::path& folder, const std::vector<UpstreamShard>& shards,
                   const std::vector<ModelFile>& files);
  void VisitPieces(const store::Item& item, const PieceVisitor& visit) const;

  ModelConfig config_;
  std::filesystem::path root_;
  ExpertFileLayout expert_layout_;
  std::vector<std::vector<File>> experts_;               // By number.
  std::map<std::pair<size_t, uint64_t>, Piece> pieces_;  // By file and offset.
  std::vector<std::string> unfit_;
  size_t expert_files_ = 0;
  std::optional<std::filesystem::path> npz_;
};

}  // namespace deltafin::install
