#include "open/nominal_catalog.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "io/files/file.h"
#include "store/layout/item_reads.h"
#include "tensor/coding/coded_expert.h"

namespace deltafin {
namespace {

// The packed shape, or the BF16 one if packing would save nothing.
MatrixShape StoredShape(size_t rows, size_t cols, std::optional<Role> role = {}) {
  const MatrixShape plain = {Encoding::kBf16, rows, cols};
  const MatrixShape packed = TypicalPackedShape(rows, cols, role);
  return packed.bytes() < plain.bytes() ? packed : plain;
}

// It takes the spine from the catalog's locator, if there is one.
class NominalLocator final : public Locator {
 public:
  NominalLocator(const Catalog& catalog, ExpertForm form)
      : spine_(catalog.locator),
        plain_(store::LayOutExpert(catalog.config, catalog.expert_encoding)),
        expert_(store::TypicalExpert(plain_, form == ExpertForm::kCoded
                                                 ? store::Item::Form::kCoded
                                                 : store::Item::Form::kPackedScales)) {}

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                       size_t piece_bytes) const override {
    if (spine_) return spine_->LocateMatrix(matrix, piece_bytes);
    const std::vector<size_t> cuts = CutRows(matrix, piece_bytes);
    std::vector<StoredRows> pieces(cuts.size() - 1);
    for (size_t i = 0; i < pieces.size(); ++i) {
      const MatrixShape shape = StoredShape(cuts[i + 1] - cuts[i], matrix.shape[1], matrix.id.role);
      pieces[i].first_row = cuts[i];
      pieces[i].weights.layout = {{{shape, 0, shape.value_bytes()}},
                                  RoundUp(shape.bytes(), io::kBlockBytes)};
    }
    return pieces;
  }

  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    if (spine_) return spine_->LocateValues(id, first, count);
    return {.buffer_bytes = RoundUp(2 * count, io::kBlockBytes)};
  }

  StoredWeights LocateExpert(size_t /*expert_number*/) const override { return expert_; }
  size_t LargestExpertBytes() const override { return store::RoomForExpert(plain_); }

 private:
  std::shared_ptr<const Locator> spine_;
  WeightLayout plain_;
  StoredWeights expert_;
};

// ParseConfig has refused every quantization but MXFP4.
Encoding ReadExpertEncoding(std::string_view config_json) {
  const nlohmann::json root = nlohmann::json::parse(config_json);
  const auto is_quantized = [](const nlohmann::json& section) {
    return section.contains("quantization_config") && !section["quantization_config"].is_null();
  };
  const bool is_nested = root.contains("text_config");
  return is_quantized(root) || (is_nested && is_quantized(root["text_config"])) ? Encoding::kMxfp4
                                                                                : Encoding::kBf16;
}

}  // namespace

Catalog MakeNominalCatalog(std::string_view config_json, const std::string& source) {
  Catalog catalog = {.config = ParseConfig(config_json, source)};
  catalog.expert_encoding = ReadExpertEncoding(config_json);
  return WithTypicalExperts(std::move(catalog), ExpertForm::kPlain);
}

Catalog OpenNominalCatalog(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  return MakeNominalCatalog(io::ReadWholeFile(path, kMaxConfigBytes), path.string());
}

Catalog WithTypicalExperts(Catalog catalog, ExpertForm form) {
  catalog.locator = std::make_shared<NominalLocator>(catalog, form);
  return catalog;
}

uint64_t CheckpointBytes(const Catalog& catalog) {
  uint64_t bytes = 0;
  for (const TensorSpec& spec : ListSpine(catalog.config)) bytes += 2 * CountValues(spec.shape);
  for (const MatrixShape& shape : ExpertShapes(catalog.config, catalog.expert_encoding)) {
    bytes += catalog.expert_count() * shape.bytes();
  }
  return bytes;
}

uint64_t StoreBytes(const Catalog& catalog, double share_of_experts) {
  const StoredWeights expert = WithTypicalExperts(catalog, FormOfExperts(catalog)).UsualExpert();
  size_t expert_bytes = RoundUp(expert.stored_bytes(), io::kBlockBytes);
  if (expert.layout.coded_bytes > 0) {
    size_t groups = 0;
    for (const WeightLayout::Matrix& matrix : expert.layout.matrices)
      groups += matrix.shape.scale_bytes();
    expert_bytes += RoundUp(TypicalZeroSignBytes(groups), io::kBlockBytes);
  }
  uint64_t bytes = static_cast<uint64_t>(share_of_experts * catalog.expert_count()) * expert_bytes;
  for (const TensorSpec& spec : ListSpine(catalog.config)) {
    const bool is_packed = spec.is_matrix && spec.id.role != Role::kEmbedding;
    // No role is passed, to match setup, which does not know it when it plans space.
    bytes += RoundUp(
        is_packed ? StoredShape(spec.shape[0], spec.shape[1]).bytes() : 2 * CountValues(spec.shape),
        io::kBlockBytes);
  }
  return bytes;
}

}  // namespace deltafin
