// The step for genotype candidates on a base of few cells. Only groups of at most k equal rows
// need a search.
#pragma once

#include <array>
#include <optional>

#include "columns/genotype_tile.h"
#include "columns/loader.h"
#include "foci/genotypes/genotype_counts.h"
#include "foci/neighbor_lists.h"
#include "neighbors/channels.h"
#include "neighbors/k_nearest.h"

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
  GenotypeSearch(const Space& space, const CellLists& lists, const Response& y, int32_t k)
      : space_(space), lists_(lists), y_(y), k_nearest_(k) {}

  // Without `y_runs`, only the channels are scored.
  void count(const GenotypeTile& tile, const std::optional<RankRuns>& y_runs,
             std::span<const RankRuns> channel_runs);

  // y's loss in a lane of the counted tile; NaN if it is constant.
  // If `channels` is given, it gains the lane's losses.
  double loss(int lane, Scaling scaling, ChannelLosses* channels);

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
  template <class Offer, class Limit>
  void search(Group own, int lane, double weight, const Offer& offer, const Limit& limit) const;
  void append_rows(Group group, int lane, std::vector<int32_t>& rows) const;
  double lone_row_loss(Group own, int lane, double weight, ChannelLosses* channels);
  void add_small_group(Group own, int lane, double weight, ChannelLosses& channels);

  const Space& space_;
  const CellLists& lists_;
  const Response& y_;
  const uint8_t* codes_ = nullptr;
  std::vector<CellCounts> counts_;
  // By slot: for y, then for each channel.
  std::vector<std::array<double, kGenotypeLanes>> group_losses_;
  std::vector<int32_t> own_rows_, neighbors_;
  Nearest<Group> nearest_;
  KNearest<Group> k_nearest_;
};

}  // namespace ranksieve
