#pragma once

#include "weights/embedding.h"
#include "weights/memory_plan.h"
#include "weights/parameters.h"

namespace deltafin {

// All of a model's weights, wherever they live. It holds the spare memory of the back end's pools,
// and gives it up between passes to whoever allocates there, experts first.
class Weights {
 public:
  // The arguments but the plan must outlive it.
  Weights(const Catalog& catalog, Reader& reader, Backend& backend, const MemoryPlan& plan);
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  ~Weights();

  // Nothing may be allocated from the pools while this lives.
  class PassScope {
   public:
    PassScope(Weights& weights, bool with_head);
    PassScope(const PassScope&) = delete;
    PassScope& operator=(const PassScope&) = delete;
    ~PassScope() { spine_.EndPass(); }

   private:
    Spine& spine_;
  };

  // Whether that much could be allocated, if all that is kept were given up.
  bool CanMakeRoom(const MemoryNeed& need);
  // Otherwise throws kOutOfMemory, with the budget that would do.
  void RequireRoom(const MemoryNeed& need, std::string_view purpose);

  const Parameters& parameters() const { return parameters_; }
  Embedding& embedding() { return embedding_; }
  Spine& spine() { return spine_; }
  LocalExperts& experts() { return experts_; }

 private:
  // What the tier would hold with `need` and nothing kept.
  size_t BareBytes(size_t tier, const MemoryNeed& need);

  Backend& backend_;
  std::vector<MemoryPool*> tiers_;
  Loader loader_;
  Parameters parameters_;
  Embedding embedding_;
  Spine spine_;
  LocalExperts experts_;
};

}  // namespace deltafin
