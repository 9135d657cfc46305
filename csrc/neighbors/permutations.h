// Neighbours don't depend on y, so every permutation of y is scored from one search.
#pragma once

#include "core/aligned.h"
#include "neighbors/loss.h"
#include "neighbors/pair_losses.h"

namespace ranksieve {

// Permuted ranks as the caller holds them: `count` rows of one rank per sample.
struct PermutationTable {
  const int32_t* ranks = nullptr;
  int32_t count = 0;
};

class Permutations {
 public:
  Permutations(PermutationTable table, bool nominal, const RowOrder& order, int n_threads);

  int32_t size() const { return static_cast<int32_t>(responses_.size()); }
  const Response& operator[](int32_t index) const { return *responses_[index]; }
  const PermutedRanks& by_row() const { return by_row_; }

 private:
  std::vector<std::unique_ptr<Response>> responses_;
  AlignedBuffer<int32_t> ranks_;
  PermutedRanks by_row_;
};

// One thread's running losses, one per permutation.
class PermutedLosses {
 public:
  explicit PermutedLosses(const Permutations& permutations)
      : permutations_(permutations), losses_(permutations.by_row().stride) {}

  void clear() { std::fill(losses_.begin(), losses_.end(), 0.0); }
  void add(int32_t permutation, double loss) { losses_[permutation] += loss; }
  // `n_neighbors` leaves out `row` itself, which may be among `others`.
  void add_row(int32_t row, std::span<const int32_t> others, int32_t n_neighbors);
  void add_graph(const NeighborGraph& graph);

  double score(int32_t permutation) const {
    return permutations_[permutation].score(losses_[permutation]);
  }

 private:
  const Permutations& permutations_;
  std::vector<double> losses_;
  std::vector<Span> large_cliques_;
  CliqueLosses cliques_;
};

}  // namespace ranksieve
