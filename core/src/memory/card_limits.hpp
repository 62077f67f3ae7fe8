#pragma once

#include "memory/dry_run.hpp"
#include "sparsp/memory_plan.hpp"

namespace sparsp {

using CardBytes = std::vector<std::size_t>;  ///< [card]

[[nodiscard]] CardBytes operator+(CardBytes left, const CardBytes& right);
[[nodiscard]] inline CardBytes total(const StageNeed& need) { return need.weights + need.work; }

/// The program itself, with its plans and masks.
constexpr std::size_t kProgramBytes = std::size_t{256} << 20U;

/// What each card and the host can give.
class CardLimits {
 public:
  /// With `has_run`, the cards' libraries have taken their memory already. `share` is the part of
  /// what seems free that is trusted.
  CardLimits(const Runtime& runtime, bool has_run, double share);

  /// With the limits filled in.
  [[nodiscard]] const MemoryPlan& empty_plan() const { return plan_; }
  /// What holding `bytes` takes of the card's limit.
  [[nodiscard]] std::size_t room_for(std::size_t bytes, int card) const;
  [[nodiscard]] std::size_t spare_beside(std::size_t bytes, int card) const;
  [[nodiscard]] bool fits(std::size_t bytes, int card) const {
    return bytes == 0 || room_for(bytes, card) <= plan_.cards[card].limit_bytes;
  }
  /// The first card that cannot hold this much, if any.
  [[nodiscard]] std::optional<int> overfull_card(const CardBytes& bytes) const;
  [[nodiscard]] bool fits(const CardBytes& bytes) const { return !overfull_card(bytes); }

 private:
  MemoryPlan plan_;
};

}  // namespace sparsp
