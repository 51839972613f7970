#include "compute/cpu/latent_attention.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

namespace deltafin::cpu {
namespace {

// The rows that meet one head's weights in one task.
constexpr size_t kRowsPerTask = 32;

size_t FirstKeyRow(const MlaShape& shape, size_t head) {
  return head * (shape.key_dim + shape.value_dim);
}

using BlockAddresses = std::array<const float*, kCacheBlockPositions>;

// The entries of the KV cache that each row of a call attends to.
struct AttendedEntries {
  std::span<const float* const> blocks;
  size_t first_position = 0;
  Rows chosen;  // If set, the rows attend to these positions, and not to all up to their own.

  size_t CountFor(size_t row) const {
    return chosen.data != nullptr ? chosen.width : first_position + row + 1;
  }

  size_t PositionOf(size_t row, size_t index) const {
    return chosen.data != nullptr ? reinterpret_cast<const uint32_t*>(chosen.row(row))[index]
                                  : index;
  }

  bool HasNan(size_t row) const {
    for (size_t index = 0; index < chosen.width; ++index) {
      if (PositionOf(row, index) == kNanPosition) return true;
    }
    return false;
  }
};

// One group of heads of one row. Each block of the cache gives it a partial result, and these are
// merged in order; so the bits are the same whether one thread works through the blocks or many.
class GroupAttention {
 public:
  GroupAttention(const Kernels& kernels, const MlaShape& shape, size_t group, size_t positions,
                 float* scratch, float* out_row)
      : kernels_(kernels),
        shape_(shape),
        first_head_(group * kHeadGroup),
        heads_(std::min(kHeadGroup, shape.heads - first_head_)),
        positions_(positions),
        queries_(scratch + 2 * kHeadGroup),
        merged_{scratch, scratch + kHeadGroup, out_row + first_head_ * shape.latent_dim} {}

  static size_t ScratchValues(const MlaShape& shape) {
    return (2 + shape.cache_dim()) * kHeadGroup;
  }
  static size_t PartialValues(const MlaShape& shape) {
    return 2 * kHeadGroup + std::min(kHeadGroup, shape.heads) * shape.latent_dim;
  }

  size_t blocks() const { return DivideUp(positions_, kCacheBlockPositions); }

  void TakeQueries(const float* row) const {
    const size_t dim = shape_.cache_dim();
    const float* first = row + first_head_ * dim;
    for (size_t i = 0; i < dim; ++i) {
      for (size_t head = 0; head < kHeadGroup; ++head) {
        queries_[i * kHeadGroup + head] = head < heads_ ? first[head * dim + i] : 0;
      }
    }
  }

  void AttendTo(size_t block, const AttendedEntries& attended, size_t row, float* scores,
                float* partial) const {
    const size_t count = PositionsIn(block);
    const size_t words = shape_.cache_words();
    BlockAddresses entries;
    for (size_t i = 0; i < count; ++i) {
      const size_t position = attended.PositionOf(row, block * kCacheBlockPositions + i);
      entries[i] = attended.blocks[position / kCacheBlockPositions] +
                   position % kCacheBlockPositions * words;
    }
    kernels_.attend_block(shape_, {queries_, heads_, count, entries.data(), entries.data()}, scores,
                          View(partial));
  }
  // `keys` and `values` hold all positions, not only the block's.
  void AttendTo(size_t block, Rows keys, Rows values, float* scores, float* partial) const {
    const size_t count = PositionsIn(block);
    BlockAddresses key_rows;
    BlockAddresses value_rows;
    for (size_t i = 0; i < count; ++i) {
      key_rows[i] = keys.row(block * kCacheBlockPositions + i);
      value_rows[i] = values.row(block * kCacheBlockPositions + i);
    }
    kernels_.attend_block(shape_, {queries_, heads_, count, key_rows.data(), value_rows.data()},
                          scores, View(partial));
  }

  // Takes the blocks in order, and leaves the result in the output after the last.
  void Merge(size_t block, float* partial) const {
    const PartialAttention next = View(partial);
    const size_t dim = shape_.latent_dim;
    if (block == 0) {
      std::copy_n(next.peaks, kHeadGroup, merged_.peaks);
      std::copy_n(next.totals, kHeadGroup, merged_.totals);
      std::copy_n(next.latents, heads_ * dim, merged_.latents);
    } else {
      kernels_.merge_attention(next, heads_, dim, merged_);
    }
    if (block + 1 == blocks()) kernels_.finish_attention(heads_, dim, merged_);
  }

  void GiveNan() const {
    std::fill_n(merged_.latents, heads_ * shape_.latent_dim,
                std::numeric_limits<float>::quiet_NaN());
  }

 private:
  size_t PositionsIn(size_t block) const {
    return std::min(kCacheBlockPositions, positions_ - block * kCacheBlockPositions);
  }
  static PartialAttention View(float* partial) {
    return {partial, partial + kHeadGroup, partial + 2 * kHeadGroup};
  }

  const Kernels& kernels_;
  const MlaShape& shape_;
  size_t first_head_;
  size_t heads_;
  size_t positions_;
  float* queries_;
  PartialAttention merged_;
};

size_t BlockWork(const MlaShape& shape, size_t positions) {
  return positions * kHeadGroup * (shape.cache_dim() + shape.latent_dim);
}

// The scratch for one block's scores and partial result.
size_t BlockValues(const MlaShape& shape) {
  return ScoreScratchValues(shape) + GroupAttention::PartialValues(shape);
}

void AttendGroupByGroup(const Context& context, const MlaShape& shape, Rows queries,
                        const AttendedEntries& attended, Rows out) {
  const size_t groups = DivideUp(shape.heads, kHeadGroup);
  const size_t tasks = queries.count * groups;
  const size_t work = BlockWork(shape, attended.CountFor(queries.count - 1));
  const size_t values = BlockValues(shape) + GroupAttention::ScratchValues(shape);
  context.ForEachWithScratch(tasks, work, values, [&](size_t task, float* scratch) {
    const size_t row = (tasks - 1 - task) / groups;  // The longest first.
    const GroupAttention group(context.kernels, shape, task % groups, attended.CountFor(row),
                               scratch + BlockValues(shape), out.row(row));
    if (attended.HasNan(row)) return group.GiveNan();
    group.TakeQueries(queries.row(row));
    for (size_t block = 0; block < group.blocks(); ++block) {
      group.AttendTo(block, attended, row, scratch, scratch + ScoreScratchValues(shape));
      group.Merge(block, scratch + ScoreScratchValues(shape));
    }
  });
}

// Splits by cache block when rows are too few for the threads: `wave_blocks` at a time, all heads.
void AttendInWaves(const Context& context, const MlaShape& shape, const float* queries,
                   const AttendedEntries& attended, size_t row, size_t wave_blocks, float* out) {
  std::vector<GroupAttention> groups;
  float* spare = context.scratch.data();
  while (groups.size() * kHeadGroup < shape.heads) {
    groups.emplace_back(context.kernels, shape, groups.size(), attended.CountFor(row), spare, out);
    spare += GroupAttention::ScratchValues(shape);
  }
  if (attended.HasNan(row)) {
    for (const GroupAttention& group : groups) group.GiveNan();
    return;
  }
  context.ForEachRow(groups.size(), kHeadGroup * shape.cache_dim(),
                     [&](size_t group) { groups[group].TakeQueries(queries); });

  const size_t block_count = groups.front().blocks();
  for (size_t first = 0; first < block_count; first += wave_blocks) {
    const size_t tasks = std::min(wave_blocks, block_count - first) * groups.size();
    context.ForEachTask(tasks, [&](size_t task) {
      const size_t block = first + task / groups.size();
      float* scores = spare + task * BlockValues(shape);
      groups[task % groups.size()].AttendTo(block, attended, row, scores,
                                            scores + ScoreScratchValues(shape));
    });
    context.ForEachTask(groups.size(), [&](size_t group) {
      for (size_t task = group; task < tasks; task += groups.size()) {
        groups[group].Merge(first + task / groups.size(),
                            spare + task * BlockValues(shape) + ScoreScratchValues(shape));
      }
    });
  }
}

void AttendRows(const Context& context, const MlaShape& shape, Rows queries,
                const AttendedEntries& attended, Rows out) {
  const size_t groups = DivideUp(shape.heads, kHeadGroup);
  const size_t room = context.scratch.size() / groups;
  const size_t wave_blocks =
      (room - std::min(room, GroupAttention::ScratchValues(shape))) / BlockValues(shape);
  const size_t shared_blocks =
      std::min(wave_blocks, DivideUp(attended.CountFor(0), kCacheBlockPositions));
  const size_t threads = context.pool.threads();
  if (threads == 1 || out.count * groups >= 4 * threads || out.count >= shared_blocks) {
    AttendGroupByGroup(context, shape, queries, attended, out);
    return;
  }
  for (size_t row = 0; row < out.count; ++row) {
    AttendInWaves(context, shape, queries.row(row), attended, row, wave_blocks, out.row(row));
  }
}

}  // namespace

void AbsorbQueries(const Context& context, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out) {
  const size_t slices = DivideUp(queries.count, kRowsPerTask);
  const size_t work = std::min(queries.count, kRowsPerTask) * shape.key_dim * shape.latent_dim;
  const auto absorb = [&](size_t task, float* scratch) {
    const size_t head = task / slices;
    const size_t first = task % slices * kRowsPerTask;
    const size_t count = std::min(kRowsPerTask, queries.count - first);
    const Rows from = queries.Slice(first, count).Columns(head * shape.query_dim(), shape.key_dim);
    const Rows to = out.Slice(first, count).Columns(head * shape.cache_dim(), shape.latent_dim);
    context.kernels.combine_weight_rows(expansion, FirstKeyRow(shape, head), from, scratch, to);
    for (size_t row = 0; row < count; ++row) {
      std::copy_n(from.row(row) + from.width, shape.shared_key_dim, to.row(row) + to.width);
    }
  };
  context.ForEachWithScratch(shape.heads * slices, work, shape.key_dim * kWidthStep, absorb);
}

void Attend(const Context& context, const MlaShape& shape, Rows absorbed_queries,
            size_t first_position, std::span<const float* const> blocks, Rows out) {
  DELTAFIN_ASSERT(first_position + out.count <= blocks.size() * kCacheBlockPositions);
  AttendRows(context, shape, absorbed_queries, {blocks, first_position}, out);
}

void AttendToChosen(const Context& context, const MlaShape& shape, Rows absorbed_queries,
                    Rows chosen, std::span<const float* const> blocks, Rows out) {
  AttendRows(context, shape, absorbed_queries, {.blocks = blocks, .chosen = chosen}, out);
}

// Reuses GroupAttention, with one head of several rows in place of several heads of one row.
void AttendToAll(const Context& context, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out) {
  const size_t groups = DivideUp(queries.count, kHeadGroup);
  const MlaShape full = {.heads = kHeadGroup, .latent_dim = head_dim, .key_dim = head_dim};
  const size_t own_values = BlockValues(full) + GroupAttention::ScratchValues(full);
  const auto attend = [&](size_t task, float* scratch) {
    const size_t column = task / groups * head_dim;
    const size_t first = task % groups * kHeadGroup;
    MlaShape shape = full;
    shape.heads = std::min(kHeadGroup, queries.count - first);
    const Rows gathered =
        Rows::Dense(scratch + own_values, shape.heads, head_dim);  // Later holds the result.
    for (size_t i = 0; i < shape.heads; ++i)
      std::copy_n(queries.row(first + i) + column, head_dim, gathered.row(i));
    const GroupAttention group(context.kernels, shape, 0, keys.count, scratch + BlockValues(full),
                               gathered.data);
    group.TakeQueries(gathered.data);
    float* partial = scratch + ScoreScratchValues(full);
    for (size_t block = 0; block < group.blocks(); ++block) {
      group.AttendTo(block, keys.Columns(column, head_dim), values.Columns(column, head_dim),
                     scratch, partial);
      group.Merge(block, partial);
    }
    for (size_t i = 0; i < shape.heads; ++i)
      std::copy_n(gathered.row(i), head_dim, out.row(first + i) + column);
  };
  context.ForEachWithScratch(queries.width / head_dim * groups, BlockWork(full, keys.count),
                             own_values + kHeadGroup * head_dim, attend);
}

}  // namespace deltafin::cpu
