// Neighbours among a tree's distinct points, where point i stands for the sink's group `spans[i]`.
#pragma once

#include "core/parallel.h"
#include "neighbors/kd_tree.h"

namespace ranksieve {

// The chunk that a thread takes.
constexpr int32_t kPointsAtOnce = 1024;

// Searches some points. Those that are cliques are passed over.
template <class Sink>
void search_points(const KdTree& tree, std::span<const Span> spans, Span points, Sink& sink) {
  // In many dimensions, one query can cost as much as a scan of all the points.
  const int32_t poll_mask = tree.dims() > 8 || sink.k() > 64 ? 0 : 63;
  for (int32_t point = points.begin; point < points.end; ++point) {
    if ((point & poll_mask) == 0) poll_interrupt();
    if (spans[point].size() > sink.k()) continue;
    sink.start(spans[point]);
    tree.search(
        point, [&] { return sink.nearest.limit(); },
        [&](int32_t other, double distance) { sink.nearest.offer(distance, spans[other]); });
    sink.commit(spans[point]);
  }
}

template <class Sink>
void add_cliques(std::span<const Span> spans, Sink& sink) {
  for (Span span : spans) {
    if (span.size() > sink.k()) sink.add_clique(span);
  }
}

}  // namespace ranksieve
