#include "open/weights_mark.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/sizes.h"
#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/file_digests.h"
#include "io/checksum/checksum.h"
#include "open/open_model.h"
#include "store/store.h"

namespace deltafin {
namespace {

// Stored formats depend on these.
constexpr size_t kSampleParts = 16;
constexpr size_t kSamplePartBytes = 16 * kKiB;

}  // namespace

uint64_t SampleFile(const io::File& file) {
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
  return io::Checksum(sample);
}

// The samples are summed, so that the order of the shards does not matter.
WeightsMark MarkWeights(const std::filesystem::path& model) {
  WeightsMark mark;
  if (!IsStore(model)) {
    const std::vector<std::string> names = ReadCheckpoint(model).ShardNames(model);
    WorkerPool workers({.bytes_per_worker = kMiB});
    const std::vector<std::string> digests = HashFiles(model, names, Memo::kUse, workers);
    for (size_t shard = 0; shard < names.size(); ++shard) {
      RequireKnownDigest(model, names[shard], digests[shard]);
      mark.samples += SampleFile(io::File::OpenToRead(model / names[shard]));
    }
    mark.digests = CombineDigests(digests);
    return mark;
  }
  const store::Manifest manifest = store::ReadStoreManifest(model);
  const store::StoredModel& stored =
      *std::ranges::find(manifest.models, store::kMainModel, &store::StoredModel::name);
  if (stored.has_digests()) mark.digests = CombineDigests(stored.ShardDigests());
  for (const ModelFile& file : stored.files) mark.samples += file.is_shard ? file.sample : 0;
  return mark;
}

}  // namespace deltafin
