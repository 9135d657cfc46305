// One FOCI step: T(y, base + column) for every candidate column.
// All that the candidates share is built once. Which algorithm scores a column depends on the base
// and on that column alone, so no block size or thread count changes a bit of the result.
#pragma once

#include <optional>

#include "foci/genotype_search.h"
#include "foci/genotype_walk.h"
#include "foci/neighbor_lists.h"

namespace ranksieve {

// Anything but `automatic` is for tests: it uses that algorithm wherever it applies.
enum class Algorithm { automatic, genotypes, matches, lists, cells, tree };

struct StepOptions {
  Scaling scaling;
  Ties ties;
  uint64_t seed;
  int64_t n_candidates;           // in all blocks: decides how much shared work pays off
  std::vector<int64_t> selected;  // columns that no permutation may win with
  Algorithm algorithm;
  int32_t list_length;  // 0 to choose it; tests use short lists to reach the fallbacks
};

class Step {
 public:
  Step(const Points& base, const Response& y, PermutationTable permutations,
       const StepOptions& options, int n_threads);

  int32_t n_samples() const { return space_.n_rows(); }

  int32_t n_permutations() const { return permutations_.size(); }

  // Scores are NaN for the columns that are not usable. Each of `best_permuted` is raised to the
  // block's best score under that permutation.
  void score(const Block& block, int n_threads, double* scores, double* best_permuted,
             ColumnReport report) const;

 private:
  class Worker;

  StepOptions options_;
  Space space_;
  Response y_;
  Permutations permutations_;
  std::vector<RankRuns> permuted_runs_;
  std::optional<RowLists> row_lists_;
  std::optional<UntiedReach> untied_reach_;
  std::optional<CellLists> cell_lists_;
  std::optional<RankRuns> rank_runs_;
  bool searches_cells_;
};

}  // namespace ranksieve
