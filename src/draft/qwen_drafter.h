#pragma once

#include "draft/text_bridge.h"
#include "model/drafters/qwen.h"
#include "runtime/loaded_model.h"

namespace deltafin::draft {

class QwenDrafter final : public Drafter {
 public:
  // `tokenizer` is K3's. The model must outlive the drafter. Throws if the files are unusable.
  QwenDrafter(QwenConfig config, const std::shared_ptr<const ModelFiles>& files, LoadedModel& model,
              std::shared_ptr<const text::Tokenizer> tokenizer);

  std::string name() const override { return name_; }
  bool supports_batching() const override { return false; }
  MemoryNeed NeedToPropose(const DraftText& text) const override;
  Proposal Propose(const DraftText& text) override;

  size_t held_bytes() const override { return qwen_.held_bytes(); }
  bool Unload() override { return qwen_.Unload(); }

 private:
  std::string name_;
  Qwen qwen_;
  TextBridge bridge_;
};

}  // namespace deltafin::draft
