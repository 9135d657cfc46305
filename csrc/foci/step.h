// One FOCI step: T(y, base + column) for every candidate column.
// All that the candidates share is built once. Which algorithm scores a column depends on the base
// and on that column alone, so no block size or thread count changes a bit of the result.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "foci/genotypes/genotype_search.h"
#include "foci/matches/genotype_walk.h"
#include "foci/neighbor_lists.h"
#include "foci/plan.h"

namespace ranksieve {

class Step {
 public:
  // If there are channels, a column's scores are theirs, and `y` only orders the rows. Otherwise
  // its score is y's for one plain neighbour, which the searches compute as they go.
  Step(const Points& base, const Response& y, const ChannelRequest& channels,
       const StepOptions& options, int n_threads);

  int32_t n_samples() const { return space_.n_rows(); }
  int32_t n_scores() const { return std::max(channels_.n_scores(), 1); }
  const StepPlan& plan() const { return plan_; }
  // The usable columns that have taken this route so far.
  int64_t n_routed(Algorithm route) const { return n_routed_[static_cast<int>(route)]; }

  // `scores` is [score][column]. The first is NaN for a column that is not usable.
  void score(const Block& block, int n_threads, double* scores, ColumnReport report) const;

 private:
  class Worker;

  StepOptions options_;
  Space space_;
  StepPlan plan_;
  Response y_;
  Channels channels_;
  std::optional<RowLists> row_lists_;
  std::optional<UntiedReach> untied_reach_;
  std::optional<CellLists> cell_lists_;
  std::optional<RankRuns> rank_runs_;  // of y, unless the channels are scored
  std::vector<RankRuns> channel_runs_;
  mutable std::array<std::atomic<int64_t>, kAlgorithms> n_routed_{};
};

}  // namespace ranksieve
