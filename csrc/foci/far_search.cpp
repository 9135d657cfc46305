#include "foci/far_search.h"

#include "core/parallel.h"

namespace ranksieve {

void FarSearch::find_ranges() {
  const auto& nodes = space_.tree.nodes();
  ranges_.resize(nodes.size());
  for (size_t index = nodes.size(); index-- > 0;) {
    Range range{kInfinity, -kInfinity};
    const auto widen = [&](double low, double high) {
      range = {std::min(range.low, low), std::max(range.high, high)};
    };
    if (const int32_t left = nodes[index].left) {
      for (int32_t child : {left, left + 1}) widen(ranges_[child].low, ranges_[child].high);
    } else {
      const auto [first, last] = nodes[index].points;
      for (int32_t row = space_.cells.starts[first]; row < space_.cells.starts[last]; ++row) {
        widen(column_->values[row], column_->values[row]);
      }
    }
    ranges_[index] = range;
  }
  budget_at_poll_ = budget_;
}

void FarSearch::poll() {
  constexpr int64_t kWorkBetweenPolls = 1 << 16;
  if (budget_at_poll_ - budget_ < kWorkBetweenPolls) return;
  budget_at_poll_ = budget_;
  poll_interrupt();
}

}  // namespace ranksieve
