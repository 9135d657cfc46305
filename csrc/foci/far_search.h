#pragma once

#include "columns/loader.h"
#include "neighbors/space.h"

namespace ranksieve {

// Finishes the rows that reach the end of their list, mostly a candidate's outliers. It searches
// the shared tree, passing over nodes whose values in the candidate are too far off.
class FarSearch {
 public:
  explicit FarSearch(const Space& space) : space_(space) {}

  void start(const Column& column) {
    column_ = &column;
    ranges_.clear();
    // About the work of building and searching a tree for this column alone.
    budget_ = int64_t{space_.n_rows()} * (32 + (8 << std::min(space_.tree.dims(), 20)));
  }

  // True once the column should get a tree of its own, which keeps the total from going quadratic.
  bool is_over_budget() const { return budget_ < 0; }

  // `visit(cell, distance)` returns how many rows it looked at.
  template <class Visit>
  void search(int32_t cell, double value, const NearestSet& nearest, const Visit& visit) {
    if (ranges_.empty()) find_ranges();
    poll();
    space_.tree.search(
        cell, [&] { return nearest.limit(); },
        [&](int32_t other, double distance) { budget_ -= visit(other, distance); },
        [&](int32_t node) {
          --budget_;
          const Range range = ranges_[node];
          return squared_gap(std::min(std::max(value, range.low), range.high) - value,
                             column_->weight);
        });
  }

 private:
  struct Range {
    double low, high;
  };

  void find_ranges();
  void poll();

  const Space& space_;
  const Column* column_ = nullptr;
  std::vector<Range> ranges_;
  int64_t budget_ = 0, budget_at_poll_ = 0;
};

}  // namespace ranksieve
