#include "draft/drafting.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "base/portable_math.h"
#include "base/timeline.h"

namespace deltafin::draft {
namespace {

constexpr size_t kForcedDrafts = 7;
constexpr size_t kProbeDrafts = 2;  // Always asked for and scored, even if none is used.
// The gain that is asked for each doubling of the rows, since a wider pass is a greater risk.
constexpr double kMarginPerOctave = 0.02;
// Memory that displaces nothing today should still earn its keep.
constexpr double kLeastCostOfHolding = 0.02;

}  // namespace

Drafting::Drafting(Drafters drafters, const DraftOptions& options, DraftSetting setting)
    : is_forced_(options.mode != DraftMode::kAuto),
      width_(options.width.value_or(is_forced_ ? kForcedDrafts : kMostDrafts)),
      setting_(std::move(setting)) {
  for (std::unique_ptr<Drafter>& drafter : drafters) entries_.push_back({std::move(drafter)});
}

std::vector<std::vector<TokenId>> Drafting::Choose(std::span<const DraftText> texts,
                                                   const HasRoom& has_room) {
  const Span span("drafts", "texts:", texts.size());
  std::vector<std::vector<TokenId>> drafts;
  for (const DraftText& text : texts) drafts.push_back(ChooseFor(text, texts.size(), has_room));
  return drafts;
}

std::vector<TokenId> Drafting::ChooseFor(DraftText text, size_t sequences,
                                         const HasRoom& has_room) {
  const PassCosts& costs = CostsOf(sequences);
  const size_t most = std::min(text.most, width_);
  Offer best;
  double second_rate = 1;
  for (Entry& entry : entries_) {
    Score(entry, text);
    if (entry.has_failed || entry.cooldown.is_resting() ||
        (sequences > 1 && !entry.drafter->supports_batching()))
      continue;
    const size_t usable = is_forced_                      ? most
                          : entry.acceptance.is_trusted() ? std::min(most, costs.AllowedRows() - 1)
                                                          : 0;
    text.most = std::min(most, std::max(usable, kProbeDrafts));
    if (text.most == 0) continue;
    Proposal proposal = Ask(entry, text, has_room);
    entry.pending[text.sequence] = {text.tokens.size(), proposal};
    proposal.resize(std::min(proposal.size(), usable));
    Offer offer = Weigh(entry, proposal, costs);
    if (is_forced_ && !offer.drafts.empty()) return offer.drafts;
    if (offer.rate > best.rate) std::swap(offer, best);
    second_rate = std::max(second_rate, offer.rate);
  }
  if (best.entry != nullptr) {
    // What the same tokens would have taken without this drafter, less what they take.
    best.entry->cooldown.Credit((best.rate / second_rate - 1) * best.cost *
                                costs.PlainSeconds().value_or(0));
  }
  return best.drafts;
}

void Drafting::Score(Entry& entry, const DraftText& text) {
  const auto pending = entry.pending.extract(text.sequence);
  if (pending.empty()) return;
  const auto& [position, proposal] = pending.mapped();
  for (size_t i = 0; i < proposal.size() && position + i < text.tokens.size(); ++i) {
    const bool was_right = proposal[i].token == text.tokens[position + i];
    entry.acceptance.Record(proposal[i].chance, was_right, i == 0);
    if (!was_right) break;
  }
}

Proposal Drafting::Ask(Entry& entry, const DraftText& text, const HasRoom& has_room) try {
  Drafter& drafter = *entry.drafter;
  const double start_s = setting_.now_s();
  if (!has_room(drafter.NeedToPropose(text))) {
    if (is_forced_ && !std::exchange(entry.has_lacked_room, true)) {
      Notice(fmt::format("the budget has no room for {}, so K3 runs without it until there is",
                         drafter.name()));
    }
    return {};
  }
  const bool was_loaded = drafter.held_bytes() > 0;
  Proposal proposal = drafter.Propose(text);
  const double seconds = setting_.now_s() - start_s;
  if (!was_loaded && drafter.held_bytes() > 0) {
    entry.cooldown.NoteLoading(seconds);
  } else {
    entry.cooldown.Charge(seconds);
  }
  if (std::ranges::any_of(proposal,
                          [](const DraftToken& drafted) { return std::isnan(drafted.chance); })) {
    throw Error(ErrorKind::kCorrupt, "its results are not finite, so its weights are damaged");
  }
  const auto is_unknown = [&](const DraftToken& drafted) {
    return static_cast<size_t>(drafted.token) >= setting_.vocab;
  };
  proposal.erase(std::ranges::find_if(proposal, is_unknown), proposal.end());
  return proposal;
} catch (const std::exception& error) {
  GiveUp(entry, error);
  return {};
}

Drafting::Offer Drafting::Weigh(Entry& entry, const Proposal& proposal,
                                const PassCosts& costs) const {
  Offer best;
  std::vector<TokenId> drafts;
  double survival = 1;
  double tokens = 1;
  for (const DraftToken& drafted : proposal) {
    drafts.push_back(drafted.token);
    survival *= entry.acceptance.Calibrate(drafted.chance);
    tokens += survival;
    const double cost = costs.Relative(drafts.size() + 1);
    const double octaves = portable::Log(drafts.size() + 1) / std::numbers::ln2;
    if (is_forced_ || tokens / cost > std::max(best.rate, 1 + kMarginPerOctave * octaves))
      best = {&entry, drafts, tokens / cost, cost};
  }
  return best;
}

void Drafting::RecordPass(std::span<const size_t> rows, double seconds) {
  if (is_forced_ || empty()) return;
  PassCosts& costs = CostsOf(rows.size());
  costs.Record(rows, seconds);
  const std::optional<double> plain_s = costs.PlainSeconds();
  if (!plain_s) return;
  for (Entry& entry : entries_) {
    if (const size_t bytes = entry.drafter->held_bytes(); bytes > 0) {
      entry.cooldown.Charge(std::max(setting_.cost_of_holding(bytes), kLeastCostOfHolding) *
                            seconds);
    }
    if (!entry.cooldown.Settle(seconds, *plain_s * rows.size())) continue;
    entry.drafter->Rest();
    entry.acceptance = {};
    entry.pending.clear();
  }
}

void Drafting::Forget(uint64_t sequence) {
  for (Entry& entry : entries_) entry.pending.erase(sequence);
}

std::span<const size_t> Drafting::tap_layers() const {
  const auto observer = std::ranges::find_if(entries_, &Entry::observes);
  return observer != entries_.end() ? observer->drafter->tap_layers() : std::span<const size_t>();
}

DraftCache::Shape Drafting::cache_shape() const {
  const auto observer = std::ranges::find_if(entries_, &Entry::observes);
  return observer != entries_.end() ? observer->drafter->cache_shape() : DraftCache::Shape();
}

void Drafting::Observe(Taps taps, size_t first, size_t rows, DraftCache& cache,
                       const HasRoom& has_room) {
  const auto observer = std::ranges::find_if(entries_, &Entry::observes);
  if (observer == entries_.end()) return;
  try {
    if (has_room(observer->drafter->NeedToObserve(cache, first, rows)))
      observer->drafter->Observe(taps, first, cache);
  } catch (const std::exception& error) {
    GiveUp(*observer, error);
  }
}

bool Drafting::UnloadOne() {
  return std::ranges::any_of(entries_, [](Entry& entry) { return entry.drafter->Unload(); });
}

PassCosts& Drafting::CostsOf(size_t sequences) {
  return costs_.try_emplace(std::bit_width(sequences), setting_.router).first->second;
}

void Drafting::GiveUp(Entry& entry, const std::exception& error) {
  entry.has_failed = true;
  entry.drafter->Unload();
  // A failed GPU is no fault of the drafter, and the next pass reports it.
  if (KindOfError(std::current_exception()) == ErrorKind::kDevice) return;
  Notice(fmt::format("going on without {}: {}", entry.drafter->name(), error.what()));
}

}  // namespace deltafin::draft
