// The steps that begin by sorting one candidate within the cells of the base.
#pragma once

#include "foci/far_search.h"
#include "foci/neighbor_lists.h"
#include "foci/plan.h"
#include "neighbors/sinks.h"

namespace ranksieve {

class CellSearch {
 public:
  CellSearch(const Space& space, int32_t k) : space_(space), far_(space, k) {}

  // For bases with large cells, and for the first step, whose base is one cell. A group of at most
  // k equal rows looks at the adjacent values of its own cell, then of nearby cells. Without lists,
  // or if that proves slow, the column gets a k-d tree of its own. Returns the route that it took.
  template <class Sink>
  Algorithm search(const Column& column, RoughOrder rough, const CellLists* lists, Sink& sink);

 private:
  bool search_line(const Column& column, GraphSink& sink);
  bool search_line(const Column& column, LossSink& sink);
  template <class Sink>
  bool search_cells(const Column& column, const CellLists& lists, Sink& sink);
  bool settle_lone_cell(const Column& column, const CellLists& lists, int32_t cell,
                        NeighborGraph& graph);
  template <class Sink>
  bool search_around(const Column& column, const CellLists& lists, int32_t cell, int32_t group,
                     Sink& sink);
  template <class Sink>
  void search_own_tree(const Column& column, Sink& sink);

  const Space& space_;
  Sorter sorter_;
  AlignedBuffer<int32_t> sides_, windows_;
  Grouping groups_;
  std::vector<Range> ranges_;  // of the column, by cell
  FarSearch far_;
};

}  // namespace ranksieve
