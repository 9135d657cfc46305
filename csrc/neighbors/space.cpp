#include "neighbors/space.h"

#include "core/parallel.h"

namespace ranksieve {
namespace {

Cells cells_of_equal_rows(const Points& points) {
  const int32_t n = points.n;
  Cells cells{{0, n}, std::vector<int32_t>(n)};
  Sorter sorter;
  Grouping grouping;
  for (size_t d = 0; d < points.weights.size() && cells.size() < n; ++d) {
    poll_interrupt();
    const double* column = points.values + d * n;
    const auto [low, high] = std::minmax_element(column, column + n);
    sorter.sort(column, n, *low, *high);
    grouping.split(cells, sorter);
    cells.starts.resize(grouping.size() + 1);
    for (int32_t group = 0; group < grouping.size(); ++group) {
      const Span span = grouping.span(group);
      cells.starts[group + 1] = span.end;
      for (int32_t m = span.begin; m < span.end; ++m) cells.cell_of[grouping.members()[m]] = group;
    }
  }
  return cells;
}

KdTree tree_over(const Cells& cells, const Points& points) {
  const size_t dims = points.weights.size();
  std::vector<double> coordinates(dims * cells.size());
  for (size_t d = 0; d < dims; ++d) {
    poll_interrupt();
    for (int32_t row = 0; row < points.n; ++row) {
      coordinates[cells.cell_of[row] * dims + d] = points.values[d * points.n + row];
    }
  }
  return KdTree(std::move(coordinates), cells.size(), points.weights);
}

}  // namespace

Space Space::of(const Points& points, const std::vector<int32_t>& samples) {
  const Cells unordered = cells_of_equal_rows(points);
  KdTree tree = tree_over(unordered, points);

  Cells cells{{0}, {}};
  std::vector<int32_t> next(unordered.size()), sample_at(points.n), positions(points.n);
  for (int32_t cell = 0; cell < tree.size(); ++cell) {
    next[tree.id(cell)] = cells.starts.back();
    cells.starts.push_back(cells.starts.back() + unordered.span(tree.id(cell)).size());
    cells.cell_of.resize(cells.starts.back(), cell);
  }
  poll_interrupt();
  for (int32_t sample : samples) sample_at[next[unordered.cell_of[sample]]++] = sample;
  std::iota(positions.begin(), positions.end(), 0);
  return {std::move(tree), std::move(cells), RowOrder(std::move(sample_at)), std::move(positions)};
}

void Space::find_neighbors(int n_threads, NeighborGraph& graph) const {
  std::vector<Span> spans(cells.size());
  for (int32_t cell = 0; cell < cells.size(); ++cell) spans[cell] = cells.span(cell);
  graph.reset(n_rows(), positions.data());
  search_tree(tree, spans, n_threads, graph);
}

void search_tree(const KdTree& tree, std::span<const Span> spans, int n_threads,
                 NeighborGraph& graph) {
  constexpr int kChunk = 1024;
  // In many dimensions, one query can cost as much as a scan of all the points.
  const int32_t poll_mask = tree.dims() > 8 ? 0 : 63;
  std::vector<TiedRows> ties(tree.size() / kChunk + 1);
  parallel_chunks(tree.size(), kChunk, n_threads, [&] {
    return [&, nearest = NearestSet()](int32_t begin, int32_t end) mutable {
      for (int32_t point = begin; point < end; ++point) {
        if ((point & poll_mask) == 0) poll_interrupt();
        if (spans[point].size() > 1) continue;
        nearest.reset();
        tree.search(
            point, [&] { return nearest.limit(); },
            [&](int32_t other, double distance) { nearest.offer(distance, spans[other]); });
        nearest.commit(graph.members[spans[point].begin], graph, ties[begin / kChunk]);
      }
    };
  });
  for (const TiedRows& part : ties) graph.ties.append(part);
  for (Span span : spans) {
    if (span.size() > 1) graph.cliques.push_back(span);
  }
}

}  // namespace ranksieve
