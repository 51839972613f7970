#include "weights/embedding.h"

#include "base/bf16.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

constexpr size_t kTokensPerBatch = 32;

size_t RowBytes(size_t width) { return MatrixShape{Encoding::kBf16, 1, width}.row_bytes(); }

}  // namespace

Embedding::Embedding(const Catalog& catalog, Reader& reader, Backend& backend)
    : table_(catalog.spine.at({catalog.config.layers(), Role::kEmbedding}).extent),
      reader_(reader),
      backend_(backend),
      image_(backend.host_memory().Allocate(HostBytes(catalog.config), "reading embeddings")) {}

size_t Embedding::HostBytes(const ModelConfig& config) {
  return kTokensPerBatch * (RoundUp(RowBytes(config.hidden), kBlockBytes) + kBlockBytes);
}

void Embedding::Fetch(const std::map<TokenId, std::vector<size_t>>& rows_by_token, Rows out) {
  const size_t row_bytes = RowBytes(out.width);
  std::vector<float> values(out.width);
  for (auto token = rows_by_token.begin(); token != rows_by_token.end();) {
    std::vector<Extent> extents;
    for (auto next = token; next != rows_by_token.end() && extents.size() < kTokensPerBatch;
         ++next) {
      extents.push_back({table_.file, table_.offset + next->first * row_bytes, row_bytes});
    }
    const ReadPlan plan = PlanReads(extents);
    reader_.ReadNow(plan.reads, image_.data());
    for (const size_t offset : plan.offsets) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = LoadBf16(image_.data() + offset, i);
      for (const size_t row : token->second) backend_.Write(values, out.Slice(row, 1));
      ++token;
    }
  }
}

}  // namespace deltafin
