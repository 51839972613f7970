// `benchmark kernels`, with ik_llama.cpp's kernels taking turns in the same rounds. Those round the
// activations: to int8 for MXFP4, and on some processors to BF16.
// Usage: against_ggml THREADS [TARGET]

#include <fmt/format.h>
#include <ggml.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>

#include "base/memory_pool.h"
#include "base/sizes.h"
#include "measure/kernels/kernel_benchmark.h"
#include "measure/synth/synth_values.h"

namespace deltafin {
namespace {

// An expert's gate, and one of attention's matrices: about 1 GB of each.
struct Matrices {
  const char* name;
  ggml_type type;
  int64_t rows, cols, count;
};
constexpr Matrices kMatrices[] = {{"ggml mxfp4", GGML_TYPE_MXFP4, 3072, 3584, 192},
                                  {"ggml mxfp4 r8", GGML_TYPE_MXFP4_R8, 3072, 3584, 192},
                                  {"ggml bf16", GGML_TYPE_BF16, 12288, 7168, 6}};

// ggml's own quantizer lays out the first rows, and the rest are copies of them.
void Fill(ggml_tensor& weights) {
  constexpr int64_t kRows = 64;
  const int64_t cols = weights.ne[0];
  RandomStream random(0, 0);
  std::vector<float> values(kRows * cols);
  for (float& value : values) value = measure::DrawParameter(random, Role::kRouterBias);
  const size_t bytes =
      ggml_quantize_chunk(weights.type, values.data(), weights.data, 0, kRows, cols, {}, {});
  for (size_t at = bytes; at < ggml_nbytes(&weights); at += bytes) {
    std::memcpy(static_cast<std::byte*>(weights.data) + at, weights.data, bytes);
  }
}

class GgmlWorkload {
 public:
  GgmlWorkload(const Matrices& matrices, const measure::KernelBenchmarkOptions& options) {
    const auto& [name, type, rows, cols, count] = matrices;
    const size_t stored_bytes = count * rows * ggml_row_size(type, cols);
    // Huge pages, as ours have.
    memory_ = pool_.Allocate(stored_bytes + 512 * kMiB, name);
    context_.reset(ggml_init({memory_.size(), memory_.data(), false}));
    std::vector<ggml_tensor*> weights(count);
    for (ggml_tensor*& matrix : weights) {
      Fill(*(matrix = ggml_new_tensor_2d(context_.get(), type, cols, rows)));
    }
    for (const size_t inputs : options.row_counts) {
      ggml_tensor* x = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, cols, inputs);
      ggml_set_f32(x, 0.5F);
      Graph& graph = graphs_[inputs];
      graph.nodes = ggml_new_graph(context_.get());
      for (ggml_tensor* matrix : weights) {
        ggml_build_forward_expand(graph.nodes, ggml_mul_mat(context_.get(), matrix, x));
      }
      graph.plan = ggml_graph_plan(graph.nodes, static_cast<int>(options.threads));
      graph.work.resize(graph.plan.work_size);
      graph.plan.work_data = graph.work.data();
    }
    contestant_ = {name, stored_bytes, static_cast<size_t>(count * rows * cols),
                   [this](size_t inputs) {
                     Graph& graph = graphs_.at(inputs);
                     ggml_graph_compute(graph.nodes, &graph.plan);
                   }};
  }

  const measure::TimedKernel& kernel() const { return contestant_; }

 private:
  struct Graph {
    ggml_cgraph* nodes = nullptr;
    ggml_cplan plan{};
    std::vector<uint8_t> work;
  };

  MemoryPool pool_{"--ram", SIZE_MAX, MakePageAllocator()};
  Buffer memory_;
  std::unique_ptr<ggml_context, void (*)(ggml_context*)> context_{nullptr, ggml_free};
  std::map<size_t, Graph> graphs_;
  measure::TimedKernel contestant_;
};

}  // namespace
}  // namespace deltafin

int main(int count, char** args) try {
  using namespace deltafin;
  const size_t threads = count > 1 ? std::strtoul(args[1], nullptr, 10) : 0;
  if (threads == 0 || count > 3) {
    std::fputs("Usage: against_ggml THREADS [TARGET]\n", stderr);
    return 2;
  }
  measure::KernelBenchmarkOptions options = {
      .threads = threads, .cpu_target = count > 2 ? args[2] : "", .seconds = 20};
  std::vector<std::unique_ptr<GgmlWorkload>> workloads;
  for (const Matrices& matrices : kMatrices) {
    workloads.push_back(std::make_unique<GgmlWorkload>(matrices, options));
    options.peers.push_back(workloads.back()->kernel());
  }
  fmt::print("{}", measure::FormatAsTable(measure::BenchmarkKernels(options)));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "against_ggml: %s\n", error.what());
  return 1;
}
