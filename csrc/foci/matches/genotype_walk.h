// The step for genotype candidates on a base of distinct rows, such as continuous covariates.
// A step in genotype is long beside the gaps between such rows, so a row's nearest neighbour is
// nearly always the first in its list that has its genotype. The other rows get an exact search.
#pragma once

#include <array>

#include "columns/genotype_tile.h"
#include "core/exact_sum.h"
#include "foci/matches/first_match.h"
#include "foci/neighbor_lists.h"
#include "neighbors/channels.h"

namespace ranksieve {

// For each row, how many of its list's first entries are each clearly nearer than the next.
class UntiedReach {
 public:
  UntiedReach(const RowLists& lists, int32_t n_rows, int n_threads);

  int32_t operator[](int32_t row) const { return reach_[row]; }
  bool suits_most_rows(const RowLists& lists) const;

 private:
  std::vector<uint8_t> reach_;
};

class GenotypeWalk {
 public:
  GenotypeWalk(const Space& space, const RowLists& lists, const UntiedReach& reach,
               const Response& y, bool keeps_graphs)
      : space_(space), lists_(lists), reach_(reach), y_(y), keeps_graphs_(keeps_graphs) {}

  // Searches the tile's `lanes`, and returns those that are not constant.
  uint64_t search(const GenotypeTile& tile, uint64_t lanes, Scaling scaling);

  // If `channels` is given, which needs the graphs, it gains the lane's losses.
  double loss(int lane, ChannelLosses* channels) const;

 private:
  struct Lane {
    double gaps[kGenotypeLevels];  // what each difference in genotype adds to a distance
    std::vector<int32_t> rare_rows[kGenotypeLevels];
    ExactSum loss;
    NeighborGraph graph;
  };

  int code(int32_t row, int lane) const {
    return tile_.codes[int64_t{row} * kGenotypeLanes + lane];
  }
  uint64_t start_lanes(uint64_t lanes, Scaling scaling);
  void walk_rows(uint64_t lanes);
  void search_rare_rows(std::span<const int32_t> rows, int lane);
  void finish_row(int32_t row, int lane, bool has_own_genotype);
  void search_tree(int32_t row, int lane);

  const Space& space_;
  const RowLists& lists_;
  const UntiedReach& reach_;
  const Response& y_;
  bool keeps_graphs_;
  MatchTile tile_{};
  std::array<Lane, kGenotypeLanes> lanes_;
  NearestSet nearest_;
};

}  // namespace ranksieve
