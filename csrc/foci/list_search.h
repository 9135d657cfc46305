// The step for bases whose rows are mostly distinct: a batch of candidates walks the shared row
// lists together, one vector lane each.
#pragma once

#include <array>

#include "foci/far_search.h"
#include "foci/neighbor_lists.h"

namespace ranksieve {

class ListSearch {
 public:
  // With `avoids_ties`, columns in which most rows tie many ways are left to another algorithm.
  ListSearch(const Space& space, const RowLists& lists, bool avoids_ties)
      : space_(space), lists_(lists), avoids_ties_(avoids_ties), far_(space) {}

  // Searches the columns whose bit is set in `lanes`, and returns the bits of those it finished.
  // The rest need another algorithm. What happens to a column never depends on the others.
  uint32_t search(std::span<const Column> columns, uint32_t lanes);

  const NeighborGraph& graph(int lane) const { return graphs_[lane]; }

 private:
  // A row that reached the end of its list, and the best neighbour that it had found.
  struct Unfinished {
    int32_t row, best;
  };

  void fill_tile(std::span<const Column> columns, uint32_t lanes);
  uint32_t lanes_that_suit_lists(uint32_t lanes);
  void settle_close_calls(std::span<const Column> columns, int32_t row);
  bool finish_far_rows(const Column& column, int lane);
  double distance(const Column& column, int32_t row, int32_t other) const;

  const Space& space_;
  const RowLists& lists_;
  bool avoids_ties_;
  FarSearch far_;
  NearestSet nearest_;
  Screened screened_;
  AlignedBuffer<float> tile_;
  std::array<NeighborGraph, kScreenLanes> graphs_;
  std::array<std::vector<Unfinished>, kScreenLanes> unfinished_;
};

}  // namespace ranksieve
