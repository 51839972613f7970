#include "weights/spine/embedding.h"

#include "base/sizes.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr size_t kTokensPerBatch = 32;

size_t RowBytes(size_t width) { return MatrixShape{Encoding::kBf16, 1, width}.row_bytes(); }

}  // namespace

Embedding::Embedding(const Catalog& catalog, io::Reader& reader, Backend& backend)
    : catalog_(catalog),
      reader_(reader),
      backend_(backend),
      buffer_(backend.ram().Allocate(HostBytes(catalog.config), "reading embeddings")) {}

size_t Embedding::HostBytes(const ModelConfig& config) {
  return kTokensPerBatch * (RoundUp(RowBytes(config.hidden), io::kBlockBytes) + io::kBlockBytes) +
         2 * kValueGranuleBytes;
}

void Embedding::Fetch(const std::map<TokenId, std::vector<size_t>>& rows_by_token, Rows out) {
  const TensorId table = {catalog_.config.layers(), Role::kEmbedding};
  std::vector<float> values(out.width);
  for (auto token = rows_by_token.begin(); token != rows_by_token.end();) {
    ValueBatch batch;
    for (auto next = token; next != rows_by_token.end(); ++next) {
      const StoredValues row = catalog_.LocateValues(table, next->first * out.width, out.width);
      if (batch.buffer_bytes + row.buffer_bytes > buffer_.size()) break;
      batch.Add(row);
    }
    backend_.Submit();
    reader_.ReadNow(batch.reads, buffer_.data());
    for (const ValueBatch::Member& member : batch.members) {
      const std::byte* stored = buffer_.data() + member.offset;
      for (size_t i = 0; i < values.size(); ++i) values[i] = LoadBf16(stored, i);
      for (const size_t row : token->second) backend_.Write(values, out.Slice(row, 1));
      ++token;
    }
  }
}

}  // namespace deltafin
