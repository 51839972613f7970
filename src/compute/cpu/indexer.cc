#include "compute/cpu/indexer.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace deltafin::cpu {
namespace {

// The rows of a scoring task share its transposed keys, and their queries stay in L2.
constexpr size_t kScoredRowsPerTask = 16;
// A task prefetches only its own keys, so longer ones wait less, as long as each thread gets
// several.
constexpr size_t kMostScoredBlocksPerTask = 8;
constexpr size_t kScoringTasksPerThread = 8;

// A score takes about as long to choose from as this many multiply-adds.
constexpr size_t kWorkPerScore = 64;
// A part of a row must outweigh the adding up of its counts.
constexpr size_t kLeastScoresInPart = 8 * kRankDigits;

// Chooses from one row by a radix selection, which reads the scores four times and moves none. The
// row is cut into parts, each with its own counts, so that threads can take them side by side.
class RowChoice {
 public:
  // `scratch` is [parts, kRankDigits].
  RowChoice(const Kernels& kernels, std::span<const float> scores, size_t parts, float* scratch)
      : kernels_(kernels), parts_(parts) {
    for (size_t i = 0; i < parts; ++i) {
      const size_t first = i * scores.size() / parts;
      parts_[i] = {.first_position = static_cast<uint32_t>(first),
                   .scores = scores.subspan(first, (i + 1) * scores.size() / parts - first),
                   .counts = reinterpret_cast<uint32_t*>(scratch) + i * kRankDigits};
    }
  }

  // for_each_part(task) must call task(index) for each part.
  template <typename ForEachPart>
  void Run(Rows chosen, const ForEachPart& for_each_part) {
    size_t wanted = chosen.width;  // Of the scores in the range.
    RankRange range;
    for (const int shift : {21, 10, 0}) {
      range.shift = shift;
      for_each_part(
          [&](size_t i) { kernels_.count_digits(parts_[i].scores, range, parts_[i].counts); });
      range.known_bits |= TakeBestDigits(wanted) << shift;
      range.known_mask = ~uint32_t{0} << shift;
    }

    // What is still wanted are ties, of which the latest win.
    auto* end = reinterpret_cast<uint32_t*>(chosen.data) + chosen.width;
    for (Part& part : std::views::reverse(parts_)) {
      const size_t kept = std::min(part.ties, wanted);
      wanted -= kept;
      part.ties -= kept;
      end -= part.better + kept;
      part.chosen = end;
    }
    for_each_part([&](size_t i) {
      const Part& part = parts_[i];
      kernels_.list_best(part.scores, part.first_position, range.known_bits, part.ties,
                         part.chosen);
    });
  }

 private:
  struct Part {
    uint32_t first_position = 0;
    std::span<const float> scores;
    uint32_t* counts = nullptr;
    size_t better = 0;  // Its scores above the range, which are all chosen.
    size_t ties = 0;    // Those in the range that are not chosen so far.
    uint32_t* chosen = nullptr;
  };

  // Takes the best digits whose scores are fewer than `wanted`, and returns the next one.
  uint32_t TakeBestDigits(size_t& wanted) {
    for (uint32_t digit = kRankDigits - 1;; --digit) {
      size_t count = 0;
      for (Part& part : parts_) {
        part.ties = part.counts[digit];
        count += part.ties;
      }
      if (count >= wanted) return digit;
      if (count == 0) continue;
      wanted -= count;
      for (Part& part : parts_) part.better += part.ties;
    }
  }

  const Kernels& kernels_;
  std::vector<Part> parts_;
};

}  // namespace

void ScorePositions(const Context& context, const MlaShape& shape, Rows queries, Rows gates,
                    size_t first_position, std::span<const float* const> blocks, Rows scores) {
  const size_t block_count = DivideUp(first_position + scores.count, kCacheBlockPositions);
  DELTAFIN_ASSERT(block_count <= blocks.size());
  const size_t slices = DivideUp(scores.count, kScoredRowsPerTask);
  const size_t task_blocks =
      std::clamp<size_t>(slices * block_count / (kScoringTasksPerThread * context.pool.threads()),
                         1, kMostScoredBlocksPerTask);
  const size_t task_positions = task_blocks * kCacheBlockPositions;
  const size_t runs = DivideUp(block_count, task_blocks);
  const auto score = [&](size_t task, float* scratch) {
    const size_t first_row = task / runs * kScoredRowsPerTask;
    const size_t rows = std::min(kScoredRowsPerTask, scores.count - first_row);
    const size_t first = task % runs * task_positions;
    const size_t end = std::min(first + task_positions, first_position + first_row + rows);
    if (first >= end) return;
    context.kernels.score_positions(shape,
                                    {queries.Slice(first_row, rows), gates.Slice(first_row, rows),
                                     blocks.subspan(first / kCacheBlockPositions),
                                     scores.Slice(first_row, rows).Columns(first, end - first)},
                                    scratch);
  };
  const size_t work = std::min(scores.count, kScoredRowsPerTask) * task_positions * queries.width;
  context.ForEachWithScratch(slices * runs, work, shape.indexer.head_dim * kTransposedKeys, score);
}

void ChoosePositions(const Context& context, Rows scores, size_t first_position, Rows chosen) {
  DELTAFIN_ASSERT(chosen.width <= first_position + 1);
  const auto seen_by = [&](size_t row) {
    return std::span<const float>(scores.row(row), first_position + row + 1);
  };
  const size_t parts = std::min({context.pool.threads(), first_position / kLeastScoresInPart,
                                 context.scratch.size() / kRankDigits});
  if (parts > chosen.count) {
    for (size_t row = 0; row < chosen.count; ++row) {
      RowChoice(context.kernels, seen_by(row), parts, context.scratch.data())
          .Run(chosen.Slice(row, 1), [&](const auto& task) { context.ForEachTask(parts, task); });
    }
    return;
  }
  context.ForEachWithScratch(chosen.count, kWorkPerScore * (first_position + chosen.count),
                             kRankDigits, [&](size_t row, float* scratch) {
                               RowChoice(context.kernels, seen_by(row), 1, scratch)
                                   .Run(chosen.Slice(row, 1), [](const auto& task) { task(0); });
                             });
}

}  // namespace deltafin::cpu
