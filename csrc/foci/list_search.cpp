#include "foci/list_search.h"

#include "core/bits.h"
#include "core/parallel.h"

namespace ranksieve {

static_assert(ColumnLoader::kMaxBatch == kScreenLanes);

uint32_t ListSearch::search(std::span<const Column> columns, uint32_t lanes) {
  const int32_t n = space_.n_rows();
  for_each_bit(lanes, [&](int lane) {
    const Column& column = columns[lane];
    if ((column.high - column.low) * column.weight > kMaxScreenExtent) lanes &= ~(1u << lane);
  });
  if (!lanes) return 0;
  fill_tile(columns, lanes);
  lanes = lanes_that_suit_lists(lanes);
  if (!lanes) return 0;

  int32_t* nearest[kScreenLanes];
  const auto n_columns = static_cast<int>(columns.size());
  for (int lane = 0; lane < n_columns; ++lane) {
    graphs_[lane].reset(n, space_.positions.data());
    nearest[lane] = graphs_[lane].nearest.data();
    unfinished_[lane].clear();
  }
  const auto screen = RANKSIEVE_DISPATCH(screen_row);
  for (int32_t row = 0; row < n; ++row) {
    if (row % 4096 == 0) poll_interrupt();
    const ListEntry* list = lists_.list(row);
    screen(tile_.data(), row, list, lists_.length(), lanes, screened_);
    for (int lane = 0; lane < n_columns; ++lane) {
      nearest[lane][row] = list[screened_.best_entry[lane]].row;
    }
    for_each_bit(screened_.unfinished,
                 [&](int lane) { unfinished_[lane].push_back({row, nearest[lane][row]}); });
    for_each_bit(screened_.unfinished | screened_.close_calls,
                 [&](int lane) { nearest[lane][row] = row; });
    if (screened_.close_calls) settle_close_calls(columns, row);
  }
  for_each_bit(lanes, [&](int lane) {
    if (!finish_far_rows(columns[lane], lane)) lanes &= ~(1u << lane);
  });
  return lanes;
}

void ListSearch::fill_tile(std::span<const Column> columns, uint32_t lanes) {
  constexpr int32_t kRowsAtOnce = 128;  // stays in the first-level cache
  const int32_t n = space_.n_rows();
  float* const tile = tile_.reserve(static_cast<size_t>(n) * kScreenLanes);
  for (int64_t begin = 0; begin < n; begin += kRowsAtOnce) {
    const int64_t end = std::min<int64_t>(begin + kRowsAtOnce, n);
    std::fill(tile + begin * kScreenLanes, tile + end * kScreenLanes, 0.0f);
    for_each_bit(lanes, [&](int lane) {
      const Column column = columns[lane];
      for (int64_t row = begin; row < end; ++row) {
        tile[row * kScreenLanes + lane] =
            static_cast<float>((column.values[row] - column.centre) * column.weight);
      }
    });
  }
}

// A few rows show, before the work is done, whether the lists are too short for a column (large n)
// or full of rows that tie in it (crowded cells), which sorting handles better.
uint32_t ListSearch::lanes_that_suit_lists(uint32_t lanes) {
  constexpr int32_t kProbes = 64, kLargeN = 4096, kMaxContenders = 4;
  const int32_t step = space_.n_rows() / kProbes;
  if (step < 4 || (space_.n_rows() < kLargeN && !avoids_ties_)) return lanes;
  int n_unfinished[kScreenLanes] = {}, n_contenders[kScreenLanes] = {};
  const auto screen = RANKSIEVE_DISPATCH(screen_row);
  for (int32_t row = step / 2; row < kProbes * step; row += step) {
    screen(tile_.data(), row, lists_.list(row), lists_.length(), lanes, screened_);
    for_each_bit(screened_.unfinished, [&](int lane) { ++n_unfinished[lane]; });
    for_each_bit(avoids_ties_ ? screened_.close_calls : 0, [&](int lane) {
      for (int32_t i = 0; i < screened_.n_walked; ++i) {
        n_contenders[lane] += screened_.contenders[i] >> lane & 1;
      }
    });
  }
  for_each_bit(lanes, [&](int lane) {
    if (n_unfinished[lane] > kProbes / 3 || n_contenders[lane] > kProbes * kMaxContenders) {
      lanes &= ~(1u << lane);
    }
  });
  return lanes;
}

double ListSearch::distance(const Column& column, int32_t row, int32_t other) const {
  const auto& cell_of = space_.cells.cell_of;
  return space_.tree.distance(cell_of[row], cell_of[other]) +
         squared_gap(column.values[row] - column.values[other], column.weight);
}

void ListSearch::settle_close_calls(std::span<const Column> columns, int32_t row) {
  const ListEntry* list = lists_.list(row);
  for_each_bit(screened_.close_calls, [&](int lane) {
    int32_t contenders[kMaxListLength + 1], count = 0;
    for (int32_t i = 0; i < screened_.n_walked; ++i) {
      contenders[count] = list[i].row;
      count += screened_.contenders[i] >> lane & 1;
    }
    nearest_.reset();
    for (int32_t other : std::span(contenders, count)) {
      nearest_.offer(distance(columns[lane], row, other), {other, other + 1});
    }
    nearest_.commit(row, graphs_[lane], graphs_[lane].ties);
  });
}

bool ListSearch::finish_far_rows(const Column& column, int lane) {
  far_.start(column);
  for (const Unfinished& unfinished : unfinished_[lane]) {
    const int32_t row = unfinished.row, cell = space_.cells.cell_of[row];
    const double value = column.values[row];
    const auto visit = [&](int32_t other_cell, double base) {
      const Span rows = space_.cells.span(other_cell);
      for (int32_t other = rows.begin; other < rows.end; ++other) {
        if (other == row) continue;
        nearest_.offer(base + squared_gap(value - column.values[other], column.weight),
                       {other, other + 1});
      }
      return rows.size();
    };
    nearest_.reset(distance(column, row, unfinished.best) * kTieFactor);
    visit(cell, 0);
    far_.search(cell, value, nearest_, visit);
    if (far_.is_over_budget()) return false;
    nearest_.commit(row, graphs_[lane], graphs_[lane].ties);
  }
  return true;
}

}  // namespace ranksieve
