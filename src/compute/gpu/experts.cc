#include "compute/gpu/experts.h"

#include <algorithm>
#include <vector>

#include "compute/gpu/decoding.h"
#include "compute/gpu/product_list.h"
#include "compute/gpu/rowwise.h"

namespace deltafin::gpu {
namespace {

static_assert(sizeof(Decoding) <= sizeof(Product), "kMostBatchTokens bounds both lists");

// Consecutive choices of one job.
struct ExpertPiece {
  const ExpertJob* job;
  std::span<const uint32_t> choices;
};

// Consecutive products that go together, after their coded matrices have been decoded to the first
// `decoded_bytes` of the scratch memory.
struct DecodingRound {
  size_t first = 0;
  size_t count = 0;
  size_t decoded_bytes = 0;
};

// The inward or the outward products of a batch. Each coded matrix is decoded just before its
// product, since whole experts would leave room for fewer products in a dispatch.
class ExpertStage {
 public:
  // There is a decoding for each product, which is empty if its matrix is plain. The coded ones of
  // both lists get their places in the scratch memory here, so send the lists afterwards.
  ExpertStage(const Context& context, const ProductArguments& shared, std::span<Product> products,
              std::span<Decoding> decodings)
      : context_(context), list_{shared, products}, decodings_(decodings) {
    const size_t row_bytes = shared.groups * (kGroupValueBytes + 1);
    slab_rows_ =
        std::min<size_t>(shared.rows, RoundDown(context.scratch_bytes / 2 / row_bytes, kWidthStep));
    slot_bytes_ = RoundUp(slab_rows_ * row_bytes, kDeviceAlignment);
    const size_t streamed = CountStreamed(list_);
    PlanRounds(0, streamed, /*is_tiled=*/false);
    PlanRounds(streamed, products.size(), /*is_tiled=*/true);
    for (DecodingRound& round : rounds_) {
      for (size_t i = round.first; i < round.first + round.count; ++i) {
        if (!IsCoded(decodings[i])) continue;
        products[i].values = decodings[i].values = context.scratch + round.decoded_bytes;
        products[i].scales = decodings[i].scales =
            decodings[i].values + slab_rows_ * shared.groups * kGroupValueBytes;
        round.decoded_bytes += slot_bytes_;
      }
    }
  }

  static bool IsCoded(const Decoding& decoding) { return decoding.coded != 0; }

  void Queue(Address sent_products, Address sent_decodings) const {
    const ProductList all = {list_.shared, list_.products, sent_products};
    for (const auto& [first, count, decoded_bytes] : rounds_) {
      const ProductList list = all.Part(first, count);
      if (decoded_bytes > 0 && goes_in_slabs()) {
        QueueSlabs(list, decodings_[first]);
        continue;
      }
      if (decoded_bytes > 0) {
        Decode(context_, decodings_.subspan(first, count),
               sent_decodings + first * sizeof(Decoding), 3 * matrix_groups(), matrix_groups());
      }
      MultiplyAll(context_.After(decoded_bytes), list);
    }
  }

 private:
  size_t matrix_groups() const { return size_t{list_.shared.rows} * list_.shared.groups; }
  // A coded matrix that would take over half of the scratch memory goes alone, in slabs of rows.
  bool goes_in_slabs() const { return slab_rows_ < list_.shared.rows; }

  // As in MultiplyAll, the rounds are even, and those with the most tokens come first.
  void PlanRounds(size_t first, size_t end, bool is_tiled) {
    if (first == end) return;
    if (std::ranges::none_of(decodings_.subspan(first, end - first), IsCoded))
      return rounds_.push_back({first, end - first});
    while (first < end) {
      size_t most = 1;
      for (size_t coded = IsCoded(decodings_[end - 1]); most < end - first; ++most) {
        const size_t next = end - most - 1;
        coded += IsCoded(decodings_[next]);
        const size_t tiled_bytes = is_tiled ? TiledScratchBytes(list_.Part(next, most + 1)) : 0;
        if (goes_in_slabs() || coded * slot_bytes_ + tiled_bytes > context_.scratch_bytes) break;
      }
      const size_t count = EvenShare(end - first, most);
      end -= count;
      rounds_.push_back({end, count});
    }
  }

  void QueueSlabs(ProductList list, Decoding decoding) const {
    Product product = list.products.front();
    list.products = {&product, 1};
    ForEachBatch(list_.shared.rows, slab_rows_, [&](size_t /*first*/, size_t rows) {
      const size_t groups = rows * list.shared.groups;
      list.shared.rows = Narrow(rows);
      Decode(context_, {&decoding, 1}, 0, 3 * matrix_groups(), groups);
      MultiplyAll(context_.After(slot_bytes_), list);
      decoding.first_group += Narrow(groups);
      product.result_column += Narrow(rows);
    });
  }

  Context context_;
  ProductList list_;
  std::span<const Decoding> decodings_;
  size_t slab_rows_ = 0;
  size_t slot_bytes_ = 0;  // Of a decoded matrix or slab.
  std::vector<DecodingRound> rounds_;
};

// The scratch memory starts with each choice's gate and up values.
void RunExpertBatch(const Context& context, const Activation& activation,
                    std::span<ExpertPiece> pieces, size_t top_k, Rows x, Rows out) {
  std::ranges::sort(pieces, {}, [](const ExpertPiece& piece) { return piece.choices.size(); });
  const ExpertJob& model = *pieces.front().job;
  DELTAFIN_ASSERT(model.up.shape.encoding == model.gate.shape.encoding);
  const size_t hidden = model.gate.shape.rows;
  const size_t inward_count = 2 * pieces.size();

  std::vector<uint32_t> places;  // Each token's in `out`, and then each token's in `x`.
  std::vector<Product> products(3 * pieces.size());
  std::vector<Decoding> decodings(products.size());
  size_t tiles = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto& [job, choices] = pieces[i];
    size_t groups = 0;
    for (const auto& [weights, at] :
         {std::pair(job->gate, 2 * i), {job->up, 2 * i + 1}, {job->down, inward_count + i}}) {
      products[at] = ProductOf(context, job->coded ? WeightView{weights.shape} : weights,
                               places.size(), choices.size(), tiles);
      if (job->coded) decodings[at] = DecodingOf(context, job->coded, groups);
      groups += weights.shape.scale_bytes();
    }
    DELTAFIN_ASSERT(!job->coded || job->coded.groups == groups);
    products[2 * i + 1].result_column = Narrow(hidden);
    tiles += DivideUp(choices.size(), kTileTokens);
    places.insert(places.end(), choices.begin(), choices.end());
  }
  const size_t tokens = places.size();
  for (size_t i = 0; i < tokens; ++i) places.push_back(places[i] / top_k);

  const RowsAt gate = {context.scratch, 2 * hidden * sizeof(float)};
  const Context rest = context.After(tokens * gate.stride_bytes);
  const Address sent_places = context.ring.Stage<uint32_t>(places);
  ProductArguments shared = ArgumentsFor(model.gate.shape, hidden, context.At(x), gate);
  shared.x_places = sent_places + tokens * sizeof(uint32_t);
  const ExpertStage inward(rest, shared, std::span(products).first(inward_count),
                           std::span(decodings).first(inward_count));
  shared = ArgumentsFor(model.down.shape, model.down.shape.rows, gate, context.At(out));
  shared.result_places = sent_places;
  const ExpertStage outward(rest, shared, std::span(products).subspan(inward_count),
                            std::span(decodings).subspan(inward_count));
  const Address sent_decodings = std::ranges::any_of(decodings, ExpertStage::IsCoded)
                                     ? context.ring.Stage<Decoding>(decodings)
                                     : 0;
  const Address sent_products = context.Send<Product>(products);
  inward.Queue(sent_products, sent_decodings);

  MapArguments activate = ArgumentsOf({MapOp::Kind::kActivate, activation});
  activate.x = {gate.start + hidden * sizeof(float), gate.stride_bytes};
  activate.result = gate;
  activate.tokens = Narrow(tokens);
  activate.width = Narrow(hidden);
  RunMap(context.gpu, activate);

  outward.Queue(sent_products + inward_count * sizeof(Product),
                sent_decodings + inward_count * sizeof(Decoding));
}

}  // namespace

void RunExperts(const Context& context, const Activation& activation,
                std::span<const ExpertJob> jobs, size_t top_k, Rows x, Rows out) {
  if (jobs.empty()) return;
  const size_t hidden = jobs.front().gate.shape.rows;
  const size_t batch =
      BatchTokens(context.scratch_bytes / 3, std::max(2 * hidden, x.width) * sizeof(float));
  std::vector<ExpertPiece> pieces;
  size_t tokens = 0;
  const auto run = [&] {
    RunExpertBatch(context, activation, pieces, top_k, x, out);
    pieces.clear();
    tokens = 0;
  };
  for (const ExpertJob& job : jobs) {
    ForEachBatch(job.choices.size(), batch, [&](size_t first, size_t count) {
      if (tokens + count > batch) run();
      pieces.push_back({&job, job.choices.subspan(first, count)});
      tokens += count;
    });
  }
  if (tokens > 0) run();
}

}  // namespace deltafin::gpu
