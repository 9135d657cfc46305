// Evaluates a neighbour graph on a response (see rank/response.h for the loss).
#pragma once

#include "core/exact_sum.h"
#include "core/random.h"
#include "neighbors/graph.h"
#include "rank/response.h"

namespace ranksieve {

// One pass in rank order sums over all pairs of every clique.
class CliqueLosses {
 public:
  void assign(std::span<const Span> cliques, const int32_t* members, int32_t n);
  void add_to(ExactSum& sum, const Response& y);

 private:
  struct Clique {
    RisingSteps steps;
    Wide total = 0;
  };

  std::span<const Span> spans_;
  std::vector<int32_t> clique_of_;
  std::vector<Clique> cliques_;
};

class LossEvaluator {
 public:
  // `key` is only used to draw among ties.
  double loss(const NeighborGraph& graph, const Response& y, Ties ties, RandomKey key) {
    return ties == Ties::mean ? mean_loss(graph, y) : drawn_loss(graph, y, key);
  }

 private:
  double mean_loss(const NeighborGraph& graph, const Response& y);
  double drawn_loss(const NeighborGraph& graph, const Response& y, RandomKey key) const;

  CliqueLosses cliques_;
};

}  // namespace ranksieve
