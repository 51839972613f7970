#include "compute/cpu/products.h"

#include <algorithm>
#include <array>
#include <vector>

namespace deltafin::cpu {
namespace {

// More rows at once would push the packed inputs out of the last-level cache, and save nothing.
constexpr size_t kBatchRows = 256;

// Tasks are long enough to stream well, and short enough that the threads finish together.
constexpr size_t kMostTaskWork = size_t{1} << 21;
// With many inputs a task may be longer, so that several panels meet them while they are cached.
constexpr size_t kRowsToShareInputs = 6 * kPanelRows;
constexpr size_t kTasksPerThread = 8;

using RowPointers = std::array<float*, kBatchRows>;

struct Product {
  WeightView weights;
  PackedRows x;
  float* const* out = nullptr;
  size_t first_row = 0;  // In the weights.
  size_t out_column = 0;
};

size_t BatchRows(const Context& context, size_t scratch_per_row) {
  DELTAFIN_ASSERT(scratch_per_row <= context.scratch.size());
  return std::min(kBatchRows, context.scratch.size() / scratch_per_row);
}

// Each product takes `rows` rows of its weights, and all have the same number of columns.
void MultiplyAll(const Context& context, std::span<const Product> products, size_t rows) {
  const size_t cols = products.front().weights.shape.cols;
  size_t inputs = 0;
  for (const Product& product : products) inputs += product.x.count;
  const size_t row_work = DivideUp(inputs, products.size()) * cols;
  const size_t share = inputs * cols * rows / (kTasksPerThread * context.pool.threads());
  const size_t task_work = std::clamp(share, Context::kLeastTaskWork,
                                      std::max(kMostTaskWork, kRowsToShareInputs * row_work));
  const size_t task_rows = RoundUp(DivideUp(task_work, row_work), kPanelRows);
  const size_t tasks_each = DivideUp(rows, task_rows);

  const size_t work = std::min(task_rows, rows) * row_work;
  context.ForEach(products.size() * tasks_each, work, [&](size_t task) {
    const Product& product = products[task / tasks_each];
    const size_t first = task % tasks_each * task_rows;
    context.kernels.multiply(product.weights, product.first_row + first,
                             std::min(task_rows, rows - first), product.x, product.out,
                             product.out_column + first);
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
  size_t room() const { return capacity_ - slots_.size(); }

  void Add(const ExpertJob& job, std::span<const uint32_t> choices, size_t top_k, Rows x,
           Rows out) {
    DELTAFIN_ASSERT(job.gate.shape.encoding == job.up.shape.encoding);
    // The scratch holds each choice's gate and up, and then the packed rows of either stage.
    const size_t first = slots_.size();
    float* packed =
        context_.scratch.data() + capacity_ * 2 * hidden_ + first * std::max(width_, hidden_);
    for (size_t i = 0; i < choices.size(); ++i) {
      slots_.push_back({x.row(choices[i] / top_k), downs_.size(), i});
      gate_rows_[first + i] = context_.scratch.data() + (first + i) * 2 * hidden_;
      up_rows_[first + i] = gate_rows_[first + i] + hidden_;
      out_rows_[first + i] = out.row(choices[i]);
    }
    const PackedRows inputs = {packed, choices.size(), width_, job.gate.shape.encoding};
    const PackedRows activations = {packed, choices.size(), hidden_, job.down.shape.encoding};
    gates_and_ups_.push_back({job.gate, inputs, &gate_rows_[first]});
    gates_and_ups_.push_back({job.up, inputs, &up_rows_[first]});
    downs_.push_back({job.down, activations, &out_rows_[first]});
  }

  void RunAndClear(const Activation& activation) {
    if (slots_.empty()) return;
    const Kernels& kernels = context_.kernels;
    context_.ForEachRow(slots_.size(), width_, [&](size_t i) {
      kernels.pack_row(slots_[i].x, slots_[i].index, gates_and_ups_[2 * slots_[i].expert].x);
    });
    MultiplyAll(context_, gates_and_ups_, hidden_);
    context_.ForEachRow(slots_.size(), 4 * hidden_, [&](size_t i) {
      kernels.activate(activation, gate_rows_[i], up_rows_[i], hidden_);
      kernels.pack_row(gate_rows_[i], slots_[i].index, downs_[slots_[i].expert].x);
    });
    MultiplyAll(context_, downs_, downs_.front().weights.shape.rows);
    slots_.clear();
    gates_and_ups_.clear();
    downs_.clear();
  }

 private:
  struct Slot {
    const float* x = nullptr;
    size_t expert = 0;  // Within the batch.
    size_t index = 0;   // Among that expert's rows.
  };

  const Context& context_;
  size_t width_;
  size_t hidden_;
  size_t capacity_;
  std::vector<Slot> slots_;
  std::vector<Product> gates_and_ups_;
  std::vector<Product> downs_;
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
    context.ForEachRow(rows, x.width, [&](size_t i) {
      for (size_t head = 0; head < heads.count; ++head) {
        context.kernels.pack_row(x.row(first + i) + head * cols, i, products[head].x);
      }
      out_rows[i] = out.row(first + i);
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

}  // namespace deltafin::cpu
