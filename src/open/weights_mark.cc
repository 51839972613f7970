#include "format/weights_mark.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/sizes.h"
#include "format/checkpoint.h"
#include "format/file_digests.h"
#include "format/open_model.h"
#include "format/store/store.h"
#include "io/checksum.h"

namespace deltafin {
namespace {

// Stored formats depend on these.
constexpr size_t kSampleParts = 16;
constexpr size_t kSamplePartBytes = 16 * kKiB;

}  // namespace

uint64_t SampleFile(const File& file) {
  const uint64_t size = file.Size();
  Bytes sample(std::min<uint64_t>(size, kSampleParts * kSamplePartBytes));
  if (sample.size() == size) {
    file.Read(0, sample);
  } else {
    for (size_t part = 0; part < kSampleParts; ++part) {
      file.Read((size - kSamplePartBytes) * part / (kSampleParts - 1),
                std::span(sample).subspan(part * kSamplePartBytes, kSamplePartBytes));
    }
  }
  return Checksum(sample);
}

// The samples are summed, so that the order of the shards does not matter.
WeightsMark MarkWeights(const std::filesystem::path& model) {
  WeightsMark mark;
  if (!IsStore(model)) {
    const std::vector<std::string> names = ReadCheckpoint(model).ShardNames(model);
    Crew crew({.bytes_per_worker = kMiB});
    const std::vector<std::string> digests = HashFiles(model, names, Memo::kUse, crew);
    for (size_t shard = 0; shard < names.size(); ++shard) {
      RequireKnownDigest(model, names[shard], digests[shard]);
      mark.samples += SampleFile(File::OpenToRead(model / names[shard]));
    }
    mark.digests = CombineDigests(digests);
    return mark;
  }
  const Manifest manifest = ReadStoreManifest(model);
  const StoredModel& stored = *std::ranges::find(manifest.models, kMainModel, &StoredModel::name);
  if (stored.has_digests()) mark.digests = CombineDigests(stored.ShardDigests());
  for (const ModelFile& file : stored.files) mark.samples += file.is_shard ? file.sample : 0;
  return mark;
}

}  // namespace deltafin
