// The step for genotype candidates on a base of few cells. Only rows that are alone in their group
// need a search.
#pragma once

#include <array>

#include "columns/genotype_tile.h"
#include "columns/loader.h"
#include "foci/genotype_counts.h"
#include "foci/neighbor_lists.h"
#include "neighbors/permutations.h"

namespace ranksieve {

// The response as the counting kernel reads it.
struct RankRuns {
  std::vector<int32_t> rows;  // by cell and rank; empty if that is their own order
  std::vector<float> rises;
  std::vector<RowRun> runs;

  RankRuns(const Cells& cells, const Response& y);
};

class GenotypeSearch {
 public:
  GenotypeSearch(const Space& space, const CellLists& lists, const Response& y,
                 const RankRuns& runs)
      : space_(space), lists_(lists), y_(y), runs_(runs) {}

  void count(const GenotypeTile& tile, std::span<const RankRuns> permuted_runs);

  // The loss of a lane of the counted tile; NaN if it is constant.
  // If `permuted` is given, it gains the lane's losses under the permutations.
  double loss(int lane, Scaling scaling, PermutedLosses* permuted);

 private:
  struct Group {
    int32_t cell;
    int level;
  };

  int32_t count_of(int32_t cell, int level, int lane) const {
    return counts_[cell].by_level[level][slot_of(lane)];
  }
  uint8_t code(int32_t row, int lane) const { return codes_[int64_t{row} * kGenotypeLanes + lane]; }
  double weight_of(int lane, Scaling scaling) const;
  double lone_row_loss(int32_t cell, int level, int lane, double weight, PermutedLosses* permuted);

  const Space& space_;
  const CellLists& lists_;
  const Response& y_;
  const RankRuns& runs_;
  const uint8_t* codes_ = nullptr;
  std::vector<CellCounts> counts_;
  // By slot: for y, then for each permutation.
  std::vector<std::array<double, kGenotypeLanes>> group_losses_;
  std::vector<int32_t> neighbors_;
  Nearest<Group> nearest_;
};

}  // namespace ranksieve
