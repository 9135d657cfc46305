#include "neighbors/permutations.h"

#include "core/parallel.h"

namespace ranksieve {

Permutations::Permutations(PermutationTable table, bool nominal, const RowOrder& order,
                           int n_threads)
    : responses_(table.count) {
  const int64_t n = order.size();
  const int32_t stride =
      (table.count + kPermutationLanes - 1) / kPermutationLanes * kPermutationLanes;
  int32_t* const ranks = ranks_.reserve(n * stride);
  std::fill_n(ranks, n * stride, 0);
  by_row_ = {ranks, order.size(), stride, nominal};
  parallel_chunks(table.count, kPermutationLanes, threads_for(n * table.count, n_threads), [&] {
    return [&](int64_t begin, int64_t end) {
      for (int64_t b = begin; b < end; ++b) {
        poll_interrupt();
        std::vector<int32_t> own(n);
        for (int64_t row = 0; row < n; ++row) {
          ranks[row * stride + b] = own[row] = table.ranks[b * n + order.sample_at[row]];
        }
        responses_[b] = std::make_unique<Response>(std::move(own), nominal);
      }
    };
  });
}

void PermutedLosses::add_row(int32_t row, std::span<const int32_t> others, int32_t n_neighbors) {
  RANKSIEVE_DISPATCH(add_pair_losses)(permutations_.by_row(), row, 0, others.data(),
                                      static_cast<int32_t>(others.size()), 1.0 / n_neighbors,
                                      losses_.data());
}

void PermutedLosses::add_graph(const NeighborGraph& graph) {
  const auto members = [&](Span span) {
    return std::span(graph.members + span.begin, span.size());
  };
  const PermutedRanks& y = permutations_.by_row();
  RANKSIEVE_DISPATCH(add_pair_losses)(y, 0, 1, graph.nearest.data(), y.n, 1, losses_.data());

  std::vector<int32_t> neighbors;
  for (size_t tie = 0; tie < graph.ties.rows.size(); ++tie) {
    if (tie % 4096 == 4095) poll_interrupt();
    neighbors.clear();
    for (Span span : graph.ties.spans_of(tie)) {
      neighbors.insert(neighbors.end(), members(span).begin(), members(span).end());
    }
    add_row(graph.ties.rows[tie], neighbors, static_cast<int32_t>(neighbors.size()));
  }

  // All pairs in vector lanes beat a pass in rank order per permutation, up to about this size.
  constexpr int32_t kMaxPairwiseClique = 48;
  large_cliques_.clear();
  for (Span clique : graph.cliques) {
    if (clique.size() > kMaxPairwiseClique) {
      large_cliques_.push_back(clique);
      continue;
    }
    for (int32_t row : members(clique)) add_row(row, members(clique), clique.size() - 1);
  }
  if (large_cliques_.empty()) return;
  cliques_.assign(large_cliques_, graph.members, y.n);
  for (int32_t b = 0; b < permutations_.size(); ++b) {
    poll_interrupt();
    ExactSum sum;
    cliques_.add_to(sum, permutations_[b]);
    losses_[b] += sum.value();
  }
}

}  // namespace ranksieve
