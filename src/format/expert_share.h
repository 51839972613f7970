#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin {

// What one host holds of a model. The experts are dealt round-robin, by their numbers through all
// layers, into equal parts that count from 1, and a share is a list of parts. Part 0 stands for the
// spine, which a list that begins with 1 also includes.
class ExpertShare {
 public:
  static constexpr size_t kMostParts = 1024;

  // The whole model.
  ExpertShare() = default;
  // This constructor and Parse throw kUsage.
  ExpertShare(std::vector<size_t> parts, size_t part_count);
  // Such as "2/4", "1-2/4", "4,1/4" or "0/4".
  static ExpertShare Parse(std::string_view text);

  const std::vector<size_t>& parts() const { return parts_; }
  size_t part_count() const { return is_held_.size() - 1; }
  std::string ToString() const;

  size_t PartOf(size_t expert_number) const { return expert_number % part_count() + 1; }
  bool Holds(size_t expert_number) const { return is_held_[PartOf(expert_number)]; }
  bool has_spine() const { return is_held_[0]; }
  bool has_experts() const { return parts_ != std::vector<size_t>{0}; }
  bool is_whole() const { return Includes({}); }
  bool Includes(const ExpertShare& other) const;

 private:
  std::vector<size_t> parts_ = {1};
  std::vector<bool> is_held_ = {true, true};
};

}  // namespace deltafin
