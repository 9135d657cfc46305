#include "neighbors/codec.h"

#include "columns/loader.h"
#include "neighbors/loss.h"

namespace ranksieve {

double codec(const Points& points, const Response& y, Ties ties, uint64_t seed, int n_threads) {
  const Space space = Space::of(points, y.ascending);
  NeighborGraph graph;
  space.find_neighbors(n_threads, graph);
  const RandomKey key = RandomKey(seed).with(kTieDraws).with(std::ssize(points.weights));
  return y.score(graph_loss(graph, y.reordered(space.order), ties, key));
}

void permuted_codec(const Points& points, PermutationTable table, bool nominal, int n_threads,
                    double* out) {
  const Space space = Space::of(points, natural_order(points.n).sample_at);
  NeighborGraph graph;
  space.find_neighbors(n_threads, graph);
  const Permutations permutations(table, nominal, space.order, n_threads);
  PermutedLosses losses(permutations);
  losses.add_graph(graph);
  for (int32_t b = 0; b < table.count; ++b) out[b] = losses.score(b);
}

void nearest_neighbors(const Points& points, int n_threads, int64_t* out) {
  // Samples rise within a cell, so a span's first member is its lowest.
  const Space space = Space::of(points, natural_order(points.n).sample_at);
  const std::vector<int32_t>& sample_at = space.order.sample_at;
  NeighborGraph graph;
  space.find_neighbors(n_threads, graph);

  for (int32_t row = 0; row < points.n; ++row) out[sample_at[row]] = sample_at[graph.nearest[row]];
  for (Span span : graph.cliques) {
    for (int32_t row = span.begin; row < span.end; ++row) {
      out[sample_at[row]] = sample_at[span.begin + (row == span.begin)];
    }
  }
  for (size_t tie = 0; tie < graph.ties.rows.size(); ++tie) {
    int32_t lowest = points.n;
    for (Span span : graph.ties.spans_of(tie)) lowest = std::min(lowest, sample_at[span.begin]);
    out[sample_at[graph.ties.rows[tie]]] = lowest;
  }
}

}  // namespace ranksieve
