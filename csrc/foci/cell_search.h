// The steps that begin by sorting one candidate within the cells of the base.
#pragma once

#include "foci/far_search.h"
#include "foci/neighbor_lists.h"

namespace ranksieve {

class CellSearch {
 public:
  explicit CellSearch(const Space& space) : space_(space), far_(space) {}

  // For bases with large cells, and for the first step, whose base is one cell. A row that is alone
  // in its group looks at the adjacent values of its own cell, then of nearby cells. Without lists,
  // or if that proves slow, the column gets a k-d tree of its own.
  const NeighborGraph& search(const Column& column, RoughOrder rough, const CellLists* lists);

 private:
  bool search_line(const Column& column);
  bool search_cells(const Column& column, const CellLists& lists);
  bool settle_lone_cell(const Column& column, const CellLists& lists, int32_t cell);
  bool search_around(const Column& column, const CellLists& lists, int32_t cell, int32_t group);
  void search_own_tree(const Column& column);

  const Space& space_;
  Sorter sorter_;
  AlignedBuffer<int32_t> sides_;
  Grouping groups_;
  std::vector<Range> ranges_;  // of the column, by cell
  FarSearch far_;
  NearestSet nearest_;
  NeighborGraph graph_;
};

}  // namespace ranksieve
