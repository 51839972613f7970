#include "model/vision/vision_tower.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "base/timeline.h"

namespace deltafin {
namespace {

constexpr float kNormEps = 0x1p-23f;  // The modeling code leaves it at PyTorch's default for F32.
// A GPU needs many rows to be busy. On a CPU smaller batches report progress more often.
constexpr size_t kLargeBatchRows = 4096;
constexpr size_t kSmallBatchRows = 512;

constexpr const char* kPatchProjection = "vision_tower.patch_embed.proj.weight";
constexpr const char* kPositions = "vision_tower.patch_embed.pos_emb.weight";
constexpr const char* kFinalNorm = "vision_tower.encoder.final_layernorm.weight";
constexpr const char* kProjectorIn = "mm_projector.proj.0.weight";
constexpr const char* kProjectorOut = "mm_projector.proj.2.weight";
constexpr const char* kProjectorNorm = "mm_projector.post_norm.weight";

std::string BlockName(size_t layer, std::string_view part) {
  return fmt::format("vision_tower.encoder.blocks.{}.{}.weight", layer, part);
}

size_t PatchValues(const VisionConfig& config) { return 3 * config.patch_size * config.patch_size; }
size_t PaddedPatchValues(const VisionConfig& config) {
  return RoundUp(PatchValues(config), kWidthStep);
}

Shape TableShape(const VisionConfig& config) {
  return {config.table_rows, config.table_columns, config.hidden};
}

std::vector<DenseTensor> ListLoaded(const VisionConfig& config) {
  std::vector<size_t> padded(PaddedPatchValues(config), DenseTensor::kZero);
  std::iota(padded.begin(), padded.begin() + PatchValues(config), 0);
  const size_t hidden = config.hidden;
  std::vector<DenseTensor> tensors = {
      {kPatchProjection, {hidden, 3, config.patch_size, config.patch_size}, {}, padded},
      {kFinalNorm, {hidden}},
      {kProjectorIn, {config.merged_width(), config.merged_width()}},
      {kProjectorOut, {config.text_hidden, config.merged_width()}},
      {kProjectorNorm, {config.text_hidden}}};
  for (size_t layer = 0; layer < config.layers; ++layer) {
    tensors.insert(tensors.end(),
                   {{BlockName(layer, "norm0"), {hidden}},
                    {BlockName(layer, "norm1"), {hidden}},
                    {BlockName(layer, "wqkv"), {3 * config.attention_width(), hidden}},
                    {BlockName(layer, "wo"), {hidden, config.attention_width()}},
                    {BlockName(layer, "mlp.fc0"), {config.mlp_hidden, hidden}},
                    {BlockName(layer, "mlp.fc1"), {hidden, config.mlp_hidden}}});
  }
  return tensors;
}

}  // namespace

std::vector<DenseTensor> VisionTower::ListTensors(const VisionConfig& config) {
  std::vector<DenseTensor> tensors = ListLoaded(config);
  tensors.push_back({kPositions, TableShape(config)});
  return tensors;
}

VisionTower::VisionTower(const VisionConfig& config, std::shared_ptr<const ModelFiles> files,
                         Backend& backend, size_t widest_row)
    : config_(config),
      files_(std::move(files)),
      backend_(backend),
      batch_rows_(backend.traits().prefers_large_batches ? kLargeBatchRows : kSmallBatchRows),
      weights_(files_, ListLoaded(config), backend),
      table_{{config.table_rows, config.table_columns}} {
  files_->RequireTensor(kPositions, TableShape(config));
  if (config.head_dim > kWidestHead) {
    Fail(ErrorKind::kUnsupported,
         "the vision tower's heads have {} values, and at most {} are supported", config.head_dim,
         kWidestHead);
  }
  RequireWithinScratch(*files_, widest_row, config.head_dim,
                       std::max({PaddedPatchValues(config), config.attention_width(),
                                 config.mlp_hidden, config.merged_width()}));
}

VisionTower::Workspace VisionTower::LayOut(image::PatchGrid grid, Arena& arena) const {
  const size_t width = config_.attention_width();
  const auto all = [&](size_t values) { return arena.Take(grid.patches(), values); };
  const auto batch = [&](size_t values) {
    return arena.Take(std::min(batch_rows_, grid.patches()), values);
  };
  const auto groups = [&](size_t values) {
    return arena.Take(grid.columns / config_.merge_size, values);
  };
  // Rows that are a multiple of 2 kB apart would share a few sets of a CPU's caches.
  return {.sum = all(config_.hidden),
          .keys = all(width + kWidthStep).Columns(0, width),
          .values = all(width + kWidthStep).Columns(0, width),
          .cos_sin = all(config_.head_dim),
          .pixels = batch(PaddedPatchValues(config_)),
          .x = batch(config_.hidden),
          .queries = batch(width),
          .attended = batch(width),
          .wide = batch(config_.mlp_hidden),
          .merged = groups(config_.merged_width()),
          .hidden = groups(config_.merged_width()),
          .embeddings = groups(config_.text_hidden)};
}

size_t VisionTower::WorkspaceBytes(image::PatchGrid grid) const {
  Arena arena(nullptr);
  LayOut(grid, arena);
  return arena.peak_bytes();
}

// Host memory holds the position table and one batch's inputs.
size_t VisionTower::HostBytes(image::PatchGrid grid) const {
  return 2 * CountValues(TableShape(config_)) +
         std::min(batch_rows_, grid.patches()) *
             std::max({PatchValues(config_), config_.hidden, config_.head_dim}) * sizeof(float);
}

MemoryNeed VisionTower::Need(image::PatchGrid grid) const {
  return {weights_.bytes() + backend_.pool().Footprint(WorkspaceBytes(grid)),
          weights_.staging_bytes() + HostBytes(grid)};
}

void VisionTower::Load() {
  table_.bf16.resize(2 * CountValues(TableShape(config_)));
  files_->ReadTensor(kPositions, 0, table_.bf16);
  weights_.Load("the vision tower");
}

void VisionTower::Unload() {
  weights_.Unload();
  table_.bf16 = std::vector<std::byte>();
}

void VisionTower::Encode(const image::Patches& patches, std::span<float> out,
                         const std::function<void(double)>& on_progress) {
  const size_t count = patches.grid.patches();
  const Span span("passes", "image patches:", count);
  const std::string purpose = fmt::format("an image of {} patches", count);
  const Buffer host_reserve = backend_.ram().Reserve(HostBytes(patches.grid), purpose);
  if (!weights_.is_loaded()) Load();
  const Buffer memory = backend_.pool().Allocate(WorkspaceBytes(patches.grid), purpose);
  Arena arena(memory.floats());
  const Workspace space = LayOut(patches.grid, arena);
  const auto for_each_batch = [&](const auto& visit) {
    for (size_t first = 0; first < count; first += batch_rows_)
      visit(first, std::min(batch_rows_, count - first));
  };

  backend_.Zero(space.pixels);
  for_each_batch([&](size_t first, size_t rows) { Embed(patches, space, first, rows); });
  for (size_t layer = 0; layer < config_.layers; ++layer) {
    for_each_batch([&](size_t first, size_t rows) { FillKeysValues(layer, space, first, rows); });
    for_each_batch([&](size_t first, size_t rows) {
      if (const std::shared_ptr<Fence> fence = backend_.Submit()) fence->Wait();
      on_progress((layer + static_cast<double>(first) / count) / config_.layers);
      RunLayer(layer, space, first, rows);
    });
  }
  backend_.RmsNorm(space.sum, weights_.Vector(kFinalNorm), kNormEps, space.sum);
  Project(patches.grid, space, out);
}

void VisionTower::Embed(const image::Patches& patches, const Workspace& space, size_t first,
                        size_t rows) {
  const auto write = [&](Rows to, const auto& fill_row) {
    std::vector<float> values(rows * to.width);
    for (size_t row = 0; row < rows; ++row)
      fill_row(first + row, std::span(values).subspan(row * to.width, to.width));
    backend_.Write(values, to);
  };
  const Rows pixels = space.pixels.Slice(0, rows);
  const Rows sum = space.sum.Slice(first, rows);
  const Rows x = space.x.Slice(0, rows);
  write(pixels.Columns(0, PatchValues(config_)),
        [&](size_t patch, std::span<float> row) { patches.Fill(patch, 1, row); });
  write(sum, [&](size_t patch, std::span<float> row) { table_.Sample(patches.grid, patch, row); });
  write(space.cos_sin.Slice(first, rows),
        [&](size_t patch, std::span<float> row) { FillPatchCosSin(patches.grid, patch, row); });
  backend_.MatMul(weights_.Matrix(kPatchProjection), pixels, x);
  backend_.Add(x, sum);
}

WeightView VisionTower::Projection(size_t layer, size_t part) const {
  WeightView view = weights_.Matrix(BlockName(layer, "wqkv"));
  view.shape.rows = config_.attention_width();
  view.values += part * view.shape.value_bytes();
  return view;
}

void VisionTower::FillKeysValues(size_t layer, const Workspace& space, size_t first, size_t rows) {
  const Rows x = space.x.Slice(0, rows);
  backend_.RmsNorm(space.sum.Slice(first, rows), weights_.Vector(BlockName(layer, "norm0")),
                   kNormEps, x);
  backend_.MatMul(Projection(layer, 1), x, space.keys.Slice(first, rows));
  backend_.MatMul(Projection(layer, 2), x, space.values.Slice(first, rows));
  backend_.ApplyRope(space.cos_sin.Slice(first, rows), config_.head_dim,
                     space.keys.Slice(first, rows));
}

void VisionTower::RunLayer(size_t layer, const Workspace& space, size_t first, size_t rows) {
  const Rows sum = space.sum.Slice(first, rows);
  const Rows x = space.x.Slice(0, rows);
  const Rows queries = space.queries.Slice(0, rows);
  const Rows attended = space.attended.Slice(0, rows);
  const Rows wide = space.wide.Slice(0, rows);
  backend_.RmsNorm(sum, weights_.Vector(BlockName(layer, "norm0")), kNormEps, x);
  backend_.MatMul(Projection(layer, 0), x, queries);
  backend_.ApplyRope(space.cos_sin.Slice(first, rows), config_.head_dim, queries);
  backend_.AttendToAll(config_.head_dim, queries, space.keys, space.values, attended);
  backend_.MatMul(weights_.Matrix(BlockName(layer, "wo")), attended, x);
  backend_.Add(x, sum);

  backend_.RmsNorm(sum, weights_.Vector(BlockName(layer, "norm1")), kNormEps, x);
  backend_.MatMul(weights_.Matrix(BlockName(layer, "mlp.fc0")), x, wide);
  backend_.ApplyGelu(Gelu::kTanh, wide);
  backend_.MatMul(weights_.Matrix(BlockName(layer, "mlp.fc1")), wide, x);
  backend_.Add(x, sum);
}

void VisionTower::Project(image::PatchGrid grid, const Workspace& space, std::span<float> out) {
  const size_t merge = config_.merge_size;
  const size_t line_width = merge * config_.hidden;  // A group's patches in one row of the grid.
  const size_t values = space.embeddings.count * config_.text_hidden;
  for (size_t row = 0; row < grid.rows; row += merge) {
    for (size_t line = 0; line < merge; ++line) {
      backend_.Copy(
          Rows::Dense(space.sum.row((row + line) * grid.columns), space.merged.count, line_width),
          space.merged.Columns(line * line_width, line_width));
    }
    backend_.MatMul(weights_.Matrix(kProjectorIn), space.merged, space.hidden);
    backend_.ApplyGelu(Gelu::kExact, space.hidden);
    backend_.MatMul(weights_.Matrix(kProjectorOut), space.hidden, space.embeddings);
    backend_.RmsNorm(space.embeddings, weights_.Vector(kProjectorNorm), config_.projector_eps,
                     space.embeddings);
    backend_.Read(space.embeddings, out.subspan(row / merge * values, values));
  }
}

}  // namespace deltafin
