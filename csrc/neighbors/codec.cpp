#include "neighbors/codec.h"

#include "columns/loader.h"
#include "neighbors/sinks.h"
#include "neighbors/tree_search.h"

namespace ranksieve {

double codec(const Points& points, const Response& y, Ties ties, uint64_t seed, int n_threads) {
  const Space space = Space::of(points, y.ascending);
  NeighborGraph graph;
  space.find_neighbors(n_threads, graph);
  const RandomKey key = RandomKey(seed).with(kTieDraws).with(std::ssize(points.weights));
  return y.score(graph_loss(graph, y.reordered(space.order), ties, key));
}

void channel_codec(const Points& points, const ChannelRequest& request, int32_t k, int n_threads,
                   double* out) {
  const Space space = Space::of(points, natural_order(points.n).sample_at);
  const Channels channels(request, space.order, n_threads);
  LossSink whole(channels, k);
  whole.reset(points.n, space.positions.data());
  if (k == 1) {
    NeighborGraph graph;
    space.find_neighbors(n_threads, graph);
    whole.losses.add_graph(graph);
  } else {
    const std::vector<Span> spans = space.cell_spans();
    std::vector<std::vector<double>> parts((spans.size() + kPointsAtOnce - 1) / kPointsAtOnce);
    parallel_chunks(spans.size(), kPointsAtOnce, n_threads, [&] {
      return [&, sink = LossSink(channels, k)](int32_t begin, int32_t end) mutable {
        sink.reset(points.n, space.positions.data());
        search_points(space.tree, spans, {begin, end}, sink);
        parts[begin / kPointsAtOnce] = sink.losses.losses();
      };
    });
    for (const std::vector<double>& part : parts) {
      for (int32_t c = 0; c < channels.size(); ++c) whole.losses.add(c, part[c]);
    }
    add_cliques(spans, whole);
  }
  ChannelLosses& losses = whole.finish();
  for (int32_t index = 0; index < channels.n_scores(); ++index) out[index] = losses.score(index);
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
