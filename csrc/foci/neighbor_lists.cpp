#include "foci/neighbor_lists.h"

#include "core/parallel.h"

namespace ranksieve {
namespace {

template <class Use>
void for_each_cell_list(const KdTree& tree, int32_t count, int n_threads, Use use) {
  n_threads = threads_for(int64_t{tree.size()} * count, n_threads);
  parallel_chunks(tree.size(), 64, n_threads, [&] {
    return [&, nearest = NearestCells(tree, count)](int32_t begin, int32_t end) mutable {
      for (int32_t cell = begin; cell < end; ++cell) {
        poll_interrupt();
        use(cell, nearest.find(cell));
      }
    };
  });
}

}  // namespace

CellLists::CellLists(const Space& space, int32_t length, int n_threads)
    : length_(length), entries_(int64_t{space.cells.size()} * (length + 1)) {
  for_each_cell_list(space.tree, length + 1, n_threads, [&](int32_t cell, auto nearest) {
    const double horizon = std::ssize(nearest) > length ? nearest[length].distance : kInfinity;
    NearCell* const out = &entries_[int64_t{cell} * (length + 1)];
    for (int32_t i = 0; i <= length; ++i) {
      const bool is_listed = i < std::ssize(nearest) && nearest[i].distance < horizon;
      out[i] = is_listed ? nearest[i] : NearCell{horizon, -1};
    }
  });
}

RowLists::RowLists(const Space& space, const Response& y, int32_t length, int n_threads)
    : length_(length), tags_hold_ranks_(y.size() <= kMaxRowsWithRanks) {
  const auto tag_of = [&](uint32_t row) {
    return row << kRowShift | (tags_hold_ranks_ ? (y.ranks[row] - 1u) << kRankShift : 0);
  };
  // The screen prefetches the list after the last.
  entries_.reserve((int64_t{space.n_rows()} + 1) * (length + 1));
  for_each_cell_list(space.tree, length + 1, n_threads, [&](int32_t cell, auto nearest) {
    const Span own = space.cells.span(cell);
    for (int32_t row = own.begin; row < own.end; ++row) {
      ListEntry* out = entries_.data() + int64_t{row} * (length + 1);
      ListEntry* const end = out + length + 1;
      const auto append = [&](Span rows, double distance) {
        for (int32_t other = rows.begin; other < rows.end && out != end; ++other) {
          if (other != row)
            *out++ = {std::max(static_cast<float>(distance), kLeastListed), tag_of(other)};
        }
      };
      append(own, 0);
      for (const NearCell& near : nearest) {
        if (out == end) break;
        append(space.cells.span(near.cell), near.distance);
      }
      std::fill(out, end, ListEntry{kUnreachable, tag_of(row)});
    }
  });
}

}  // namespace ranksieve
