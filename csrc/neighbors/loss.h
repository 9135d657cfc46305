// Evaluates a neighbour graph on a response (see rank/response.h for the loss).
#pragma once

#include "core/exact_sum.h"
#include "core/random.h"
#include "neighbors/graph.h"
#include "rank/response.h"

namespace ranksieve {

class LossEvaluator {
 public:
  // `key` is only used to draw among ties.
  double loss(const NeighborGraph& graph, const Response& y, Ties ties, RandomKey key) {
    return ties == Ties::mean ? mean_loss(graph, y) : drawn_loss(graph, y, key);
  }

 private:
  struct Clique {
    RisingSteps steps;
    Wide total = 0;
  };

  double mean_loss(const NeighborGraph& graph, const Response& y);
  double drawn_loss(const NeighborGraph& graph, const Response& y, RandomKey key) const;
  void add_cliques(const NeighborGraph& graph, const Response& y, ExactSum& sum);

  std::vector<int32_t> clique_of_;
  std::vector<Clique> cliques_;
};

}  // namespace ranksieve
