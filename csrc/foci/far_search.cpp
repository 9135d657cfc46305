#include "foci/far_search.h"

#include "core/parallel.h"

namespace ranksieve {

void FarSearch::find_bounds() {
  const auto& nodes = space_.tree.nodes();
  const auto fit_lanes = RANKSIEVE_DISPATCH(lane_bounds);
  bounds_.resize(nodes.size() * 2 * n_lanes());
  const auto bounds_of = [&](int64_t node) { return &bounds_[node * 2 * n_lanes()]; };
  for (size_t index = nodes.size(); index-- > 0;) {
    const auto [first, last] = nodes[index].points;
    const int32_t left = nodes[index].left;
    double* const out = bounds_of(index);
    if (tile_ && left) {
      fit_lanes(bounds_of(left), 4, out);  // the two children's lows and highs
    } else if (tile_) {
      const int64_t row = space_.cells.starts[first];
      fit_lanes(tile_ + row * kScreenLanes, space_.cells.starts[last] - row, out);
    } else if (left) {
      out[0] = std::min(bounds_of(left)[0], bounds_of(left + 1)[0]);
      out[1] = std::max(bounds_of(left)[1], bounds_of(left + 1)[1]);
    } else {
      double low = kInfinity, high = -kInfinity;
      for (const Range& range : std::span(cell_ranges_ + first, cell_ranges_ + last)) {
        low = std::min(low, range.low);
        high = std::max(high, range.high);
      }
      out[0] = low;
      out[1] = high;
    }
  }
  has_bounds_ = true;
}

void FarSearch::poll() {
  constexpr int64_t kWorkBetweenPolls = 1 << 16;
  if (budget_at_poll_ - budget_ < kWorkBetweenPolls) return;
  budget_at_poll_ = budget_;
  poll_interrupt();
}

}  // namespace ranksieve
