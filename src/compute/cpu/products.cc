#include "compute/cpu/products.h"

#include <algorithm>
#include <array>
#include <vector>

#include "tensor/coding/decode.h"

namespace deltafin::cpu {
namespace {

// More rows at once would push the packed inputs out of the last-level cache, and save nothing.
constexpr size_t kBatchRows = 256;

// With few inputs, tasks are long enough to stream well, and short enough that a thread which waits
// for their core soon gets it. The last are far shorter, so that the threads finish together.
constexpr size_t kLongTaskBytes = kMiB;
constexpr size_t kLastTaskBytes = 128 * kKiB;
// A core does about this many multiply-adds in the time that it takes to fetch a byte.
constexpr size_t kWorkPerByte = 4;
// With many inputs a task has this many panels if it can, since they share each read of the inputs.
constexpr size_t kPanelsToShareInputs = 3;
constexpr size_t kManyInputs = 16;

using RowPointers = std::array<float*, kBatchRows>;

struct Product {
  WeightView weights;
  PackedRows x;
  float* const* out = nullptr;
  size_t first_row = 0;  // In the weights.
  size_t out_column = 0;
  // If set, it holds the weights, from this group on.
  CodedExpert coded;
  size_t first_group = 0;
};

size_t BatchRows(const Context& context, size_t scratch_per_row) {
  DELTAFIN_ASSERT(scratch_per_row <= context.scratch.size());
  return std::min(kBatchRows, context.scratch.size() / scratch_per_row);
}

// How many weight rows the next task takes, when `left` have none yet.
size_t NextTaskRows(size_t threads, size_t left, const Product& product) {
  const size_t inputs = product.x.count;
  const MatrixShape& shape = product.weights.shape;
  const size_t row_work = inputs * shape.cols;
  if (inputs > kManyInputs) {
    const size_t panels = DivideUp(left, kPanelRows);
    return kPanelRows * std::max({DivideUp(Context::kLeastTaskWork, kPanelRows * row_work),
                                  RoundDown(panels / (2 * threads), kPanelsToShareInputs),
                                  std::min(kPanelsToShareInputs, DivideUp(panels, threads))});
  }
  const size_t row_bytes = std::max(shape.row_bytes(), row_work / kWorkPerByte);
  const size_t rows = std::clamp(left / (2 * threads), DivideUp(kLastTaskBytes, row_bytes),
                                 DivideUp(kLongTaskBytes, row_bytes));
  // Two tasks would both decode a stream that they shared. At K3's widths, panels share none.
  return RoundUp(rows, inputs <= kStreamedInputs && !product.coded ? kStreamedRows : kPanelRows);
}

// Decodes and multiplies a piece at a time, so that the plain weights never leave the core's cache.
void MultiplyCoded(const Context& context, const Product& product, size_t first_row, size_t rows,
                   const ProductScratch& scratch) {
  const size_t cols = product.weights.shape.cols;
  const size_t row_groups = cols / kMxfp4Group;
  const size_t room = scratch.decoded.size() / (kGroupValueBytes + 1);
  const size_t panels = product.x.count > kManyInputs ? kPanelsToShareInputs : 2;
  const size_t piece_rows = std::min(panels * kPanelRows, (room - kStreamGroups) / row_groups);
  DELTAFIN_ASSERT(piece_rows > 0);
  std::byte* values = scratch.decoded.data();
  std::byte* scales = values + room * kGroupValueBytes;
  for (size_t row = first_row; row < first_row + rows; row += piece_rows) {
    const size_t count = std::min(piece_rows, first_row + rows - row);
    const size_t group = product.first_group + row * row_groups;
    const size_t skipped = group % kStreamGroups;
    DecodeStreams(product.coded, group / kStreamGroups, CountStreams(skipped + count * row_groups),
                  values, scales, context.coder);
    const WeightView piece = {
        {Encoding::kMxfp4, count, cols}, values + skipped * kGroupValueBytes, scales + skipped};
    context.kernels.multiply(piece, 0, count, product.x, product.out, row, scratch.values);
  }
}

// Each product takes `rows` rows of its weights.
void MultiplyAll(const Context& context, std::span<const Product> products, size_t rows) {
  struct Task {
    const Product* product;
    size_t first, rows;
  };
  const size_t threads = context.pool.threads();
  std::vector<Task> tasks;
  size_t left = products.size() * rows;
  for (const Product& product : products) {
    for (size_t first = 0; first < rows; first += tasks.back().rows) {
      const size_t wanted = NextTaskRows(threads, left, product);
      tasks.push_back({&product, first, std::min(wanted, rows - first)});
      left -= tasks.back().rows;
    }
  }

  context.ForEachProductTask(tasks.size(), [&](size_t index, const ProductScratch& scratch) {
    const auto& [product, first, count] = tasks[index];
    if (product->coded) return MultiplyCoded(context, *product, first, count, scratch);
    context.kernels.multiply(product->weights, product->first_row + first, count, product->x,
                             product->out, product->out_column + first, scratch.values);
  });
}

// Choices of several experts that go through each stage together, so that all threads have work
// even when each expert has one row.
class ExpertBatch {
 public:
  ExpertBatch(const Context& context, size_t width, size_t hidden)
      : context_(context),
        width_(width),
        hidden_(hidden),
        capacity_(BatchRows(context, std::max(width, hidden) + 2 * hidden)) {}

  size_t capacity() const { return capacity_; }
  size_t room() const { return capacity_ - rows_; }

  void Add(const ExpertJob& job, std::span<const uint32_t> choices, size_t top_k, Rows x,
           Rows out) {
    DELTAFIN_ASSERT(job.gate.shape.encoding == job.up.shape.encoding);
    // The scratch holds each choice's gate and up, and then the packed rows of either stage.
    const size_t first = rows_;
    rows_ += choices.size();
    float* packed =
        context_.scratch.data() + capacity_ * 2 * hidden_ + first * std::max(width_, hidden_);
    for (size_t i = 0; i < choices.size(); ++i) {
      if (i % kRowsPackedTogether == 0) pieces_.push_back({downs_.size(), first, i});
      x_rows_[first + i] = x.row(choices[i] / top_k);
      gate_rows_[first + i] = context_.scratch.data() + (first + i) * 2 * hidden_;
      up_rows_[first + i] = gate_rows_[first + i] + hidden_;
      out_rows_[first + i] = out.row(choices[i]);
    }
    const PackedRows inputs = {packed, choices.size(), width_, job.gate.shape.encoding};
    const PackedRows activations = {packed, choices.size(), hidden_, job.down.shape.encoding};
    const size_t groups = hidden_ * width_ / kMxfp4Group;  // Of each matrix.
    DELTAFIN_ASSERT(!job.coded || job.coded.groups == 3 * groups);
    gates_and_ups_.push_back({job.gate, inputs, &gate_rows_[first], 0, 0, job.coded, 0});
    gates_and_ups_.push_back({job.up, inputs, &up_rows_[first], 0, 0, job.coded, groups});
    downs_.push_back({job.down, activations, &out_rows_[first], 0, 0, job.coded, 2 * groups});
  }

  void RunAndClear(const Activation& activation) {
    if (rows_ == 0) return;
    const Kernels& kernels = context_.kernels;
    const size_t piece_rows = DivideUp(rows_, pieces_.size());
    context_.ForEachRow(pieces_.size(), piece_rows * width_, [&](size_t i) {
      const auto& [expert, slot, first] = pieces_[i];
      kernels.pack_rows(&x_rows_[slot], 0, first, gates_and_ups_[2 * expert].x);
    });
    MultiplyAll(context_, gates_and_ups_, hidden_);
    context_.ForEachRow(pieces_.size(), piece_rows * 4 * hidden_, [&](size_t i) {
      const auto& [expert, slot, first] = pieces_[i];
      const PackedRows& packed = downs_[expert].x;
      for (size_t row = first; row < std::min(first + kRowsPackedTogether, packed.count); ++row) {
        kernels.activate(activation, gate_rows_[slot + row], up_rows_[slot + row], hidden_);
      }
      kernels.pack_rows(&gate_rows_[slot], 0, first, packed);
    });
    MultiplyAll(context_, downs_, downs_.front().weights.shape.rows);
    rows_ = 0;
    pieces_.clear();
    gates_and_ups_.clear();
    downs_.clear();
  }

 private:
  // Rows of one expert that are packed together.
  struct Piece {
    size_t expert = 0;  // Within the batch.
    size_t slot = 0;    // Where the expert's rows start within the batch.
    size_t first = 0;   // Among the expert's rows.
  };

  const Context& context_;
  size_t width_;
  size_t hidden_;
  size_t capacity_;
  size_t rows_ = 0;
  std::vector<Piece> pieces_;
  std::vector<Product> gates_and_ups_;
  std::vector<Product> downs_;
  RowPointers x_rows_;
  RowPointers gate_rows_;
  RowPointers up_rows_;
  RowPointers out_rows_;
};

}  // namespace

void MatMul(const Context& context, const WeightView& weights, const HeadSlices& heads, Rows x,
            Rows out) {
  const size_t batch_rows = DivideUp(x.count, DivideUp(x.count, BatchRows(context, x.width)));
  const size_t cols = weights.shape.cols;
  const size_t outputs = out.width / heads.count;
  DELTAFIN_ASSERT(heads.first_row + (heads.count - 1) * heads.row_step + outputs <=
                  weights.shape.rows);
  RowPointers x_rows;
  RowPointers out_rows;
  std::vector<Product> products(heads.count);
  for (size_t first = 0; first < x.count; first += batch_rows) {
    const size_t rows = std::min(batch_rows, x.count - first);
    for (size_t head = 0; head < heads.count; ++head) {
      const PackedRows packed = {&context.scratch[head * rows * cols], rows, cols,
                                 weights.shape.encoding};
      products[head] = {weights, packed, out_rows.data(), heads.first_row + head * heads.row_step,
                        head * outputs};
    }
    for (size_t i = 0; i < rows; ++i) {
      x_rows[i] = x.row(first + i);
      out_rows[i] = out.row(first + i);
    }
    const size_t pieces = DivideUp(rows, kRowsPackedTogether);
    context.ForEachRow(heads.count * pieces, DivideUp(rows, pieces) * cols, [&](size_t task) {
      const size_t head = task / pieces;
      context.kernels.pack_rows(x_rows.data(), head * cols, task % pieces * kRowsPackedTogether,
                                products[head].x);
    });
    MultiplyAll(context, products, outputs);
  }
}

void RunExperts(const Context& context, const Activation& activation,
                std::span<const ExpertJob> jobs, size_t top_k, Rows x, Rows out) {
  if (jobs.empty()) return;
  ExpertBatch batch(context, x.width, jobs.front().gate.shape.rows);
  for (const ExpertJob& job : jobs) {
    // An expert is split, and so read twice, only if it cannot fit in a batch of its own.
    for (std::span<const uint32_t> left = job.choices; !left.empty();) {
      const size_t count = std::min(left.size(), batch.capacity());
      if (count > batch.room()) batch.RunAndClear(activation);
      batch.Add(job, left.first(count), top_k, x, out);
      left = left.subspan(count);
    }
  }
  batch.RunAndClear(activation);
}

void DecodeExperts(const Context& context, std::span<const CodedExpert> experts, std::byte* plain) {
  if (experts.empty()) return;
  constexpr size_t kTaskStreams = 64;
  const size_t streams = CountStreams(experts.front().groups);
  const size_t tasks = DivideUp(streams, kTaskStreams);  // For each expert.
  context.ForEachTask(experts.size() * tasks, [&](size_t task) {
    const CodedExpert& expert = experts[task / tasks];
    std::byte* to = plain + task / tasks * RoundUp(expert.plain_bytes(), kDeviceAlignment);
    const size_t first = task % tasks * kTaskStreams;
    const size_t group = first * kStreamGroups;
    DecodeStreams(expert, first, std::min(kTaskStreams, streams - first),
                  to + group * kGroupValueBytes, to + expert.value_bytes() + group, context.coder);
  });
}

}  // namespace deltafin::cpu
