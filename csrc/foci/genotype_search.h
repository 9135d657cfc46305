// The step for genotype candidates on a base of few cells. Only rows that are alone in their group
// need a search.
#pragma once

#include "columns/genotype_tile.h"
#include "columns/loader.h"
#include "foci/genotype_counts.h"
#include "foci/neighbor_lists.h"
#include "rank/response.h"

namespace ranksieve {

// The response as the counting kernel reads it. Rows must be in rank order within each cell.
struct RankRuns {
  std::vector<uint32_t> gaps;
  std::vector<RowRun> runs;

  RankRuns(const Cells& cells, const Response& y);
};

class GenotypeSearch {
 public:
  GenotypeSearch(const Space& space, const CellLists& lists, const Response& y,
                 const RankRuns& runs)
      : space_(space), lists_(lists), y_(y), runs_(runs) {}

  void count(const GenotypeTile& tile);

  // The loss of a lane of the counted tile; NaN if it is constant.
  double loss(int lane, Scaling scaling);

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
  double lone_row_loss(int32_t cell, int level, int lane, double weight);

  const Space& space_;
  const CellLists& lists_;
  const Response& y_;
  const RankRuns& runs_;
  const uint8_t* codes_ = nullptr;
  std::vector<CellCounts> counts_;
  double group_losses_[kGenotypeLanes];
  Nearest<Group> nearest_;
};

}  // namespace ranksieve
