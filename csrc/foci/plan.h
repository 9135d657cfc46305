// Which searches a step prepares. That depends on the base and the options, never on a block.
#pragma once

#include "columns/loader.h"
#include "neighbors/space.h"
#include "rank/response.h"

namespace ranksieve {

// The routes that a column can take, in the order that they are tried. To ask for any but
// `automatic` is for tests: it uses that route wherever it applies.
enum class Algorithm { automatic, genotypes, matches, lists, cells, tree };
constexpr int kAlgorithms = static_cast<int>(Algorithm::tree) + 1;

struct StepOptions {
  Scaling scaling;
  Ties ties;
  uint64_t seed;
  int64_t n_candidates;  // in all blocks: decides how much shared work pays off
  Algorithm algorithm;
  int32_t list_length;  // 0 to choose it; tests use short lists to reach the fallbacks
  int32_t k;
};

// A column takes the first route that is planned and that suits it, and else a tree of its own.
struct StepPlan {
  bool genotypes, matches, lists, cells;
  int32_t row_list_length, cell_list_length;
};

StepPlan plan_step(const Space& space, const StepOptions& options);

}  // namespace ranksieve
