#include "foci/cell_search.h"

#include "core/parallel.h"

namespace ranksieve {
namespace {

// std::lower_bound, without its unpredictable branches.
int32_t first_at_least(const double* values, Span range, double target) {
  int32_t first = range.begin;
  for (int32_t size = range.size(); size > 1;) {
    const int32_t half = size / 2;
    first += half * (values[first + half - 1] < target);
    size -= half;
  }
  return first + (values[first] < target);
}

}  // namespace

const NeighborGraph& CellSearch::search(const Column& column, const CellLists* lists) {
  groups_.split(space_.cells, column.values, column.low, column.high);
  if (!lists || !search_cells(column, *lists)) search_own_tree(column);
  return graph_;
}

bool CellSearch::search_cells(const Column& column, const CellLists& lists) {
  const int32_t* members = groups_.members();
  const double* values = groups_.values();
  const double weight = column.weight;
  graph_.reset(space_.n_rows(), members);
  far_.start(column);

  for (int32_t cell = 0; cell < space_.cells.size(); ++cell) {
    const Span groups = groups_.groups_of(cell);
    const double to_other_cells = lists.nearest_distance(cell);
    double above = kInfinity;
    for (int32_t group = groups.begin; group < groups.end; ++group) {
      if ((group & 0xffff) == 0xffff) poll_interrupt();
      const double below = above;
      above = group + 1 < groups.end ? squared_gap(values[group + 1] - values[group], weight)
                                     : kInfinity;
      const Span own = groups_.span(group);
      if (own.size() > 1) {
        graph_.cliques.push_back(own);
        continue;
      }
      // The common case: one adjacent row is clearly nearest.
      const double limit = std::min(below, above) * kTieFactor;
      if (limit < std::min(std::max(below, above), to_other_cells)) {
        const Span next = groups_.span(group + 1 - 2 * (below < above));
        if (next.size() == 1) {
          graph_.nearest[members[own.begin]] = members[next.begin];
          continue;
        }
      }
      if (!search_around(column, lists, cell, group)) return false;
    }
  }
  return true;
}

bool CellSearch::search_around(const Column& column, const CellLists& lists, int32_t cell,
                               int32_t group) {
  const double* values = groups_.values();
  const double value = values[group];
  const auto offer = [&](int32_t other, double base) {
    const double distance = base + squared_gap(value - values[other], column.weight);
    nearest_.offer(distance, groups_.span(other));
    return distance <= nearest_.limit();
  };
  // Beside a long base distance, more than one value on a side can tie.
  const auto offer_outwards = [&](Span groups, int32_t down, int32_t up, double base) {
    while (down >= groups.begin && offer(down, base)) --down;
    while (up < groups.end && offer(up, base)) ++up;
    return up - down;
  };
  const auto visit = [&](int32_t other_cell, double base) {
    const Span groups = groups_.groups_of(other_cell);
    if (groups.size() == 1) return offer(groups.begin, base), 1;
    const int32_t up = first_at_least(values, groups, value);
    return offer_outwards(groups, up - 1, up, base);
  };

  nearest_.reset();
  offer_outwards(groups_.groups_of(cell), group - 1, group + 1, 0);
  if (!lists.walk(cell, [&] { return nearest_.limit(); }, visit)) {
    const double horizon = lists.horizon(cell);
    far_.search(cell, value, nearest_, [&](int32_t other_cell, double base) {
      return base < horizon ? 0 : visit(other_cell, base);
    });
  }
  nearest_.commit(groups_.members()[groups_.span(group).begin], graph_, graph_.ties);
  return !far_.is_over_budget();
}

void CellSearch::search_own_tree(const Column& column) {
  const KdTree& base = space_.tree;
  std::vector<double> weights = base.weights(), coordinates;
  weights.push_back(column.weight);
  coordinates.resize(weights.size() * groups_.size());
  double* out = coordinates.data();
  for (int32_t cell = 0; cell < base.size(); ++cell) {
    const Span groups = groups_.groups_of(cell);
    for (int32_t group = groups.begin; group < groups.end; ++group) {
      out = std::copy_n(base.coordinates(cell), base.dims(), out);
      *out++ = groups_.values()[group];
    }
  }
  const KdTree tree(std::move(coordinates), groups_.size(), std::move(weights));
  std::vector<Span> spans(tree.size());
  for (int32_t point = 0; point < tree.size(); ++point) spans[point] = groups_.span(tree.id(point));
  graph_.reset(space_.n_rows(), groups_.members());
  search_tree(tree, spans, 1, graph_);
}

}  // namespace ranksieve
