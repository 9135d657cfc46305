#include "foci/list_search.h"

#include "core/bits.h"
#include "core/parallel.h"
#include "neighbors/loss.h"

namespace ranksieve {

static_assert(ColumnLoader::kMaxBatch == kScreenLanes);

uint32_t ListSearch::search(std::span<const Column> columns, uint32_t lanes, Lookahead next) {
  const int32_t n = space_.n_rows();
  for_each_bit(lanes, [&](int lane) {
    const Column& column = columns[lane];
    if ((column.high - column.low) * column.weight > kMaxScreenExtent) lanes &= ~(1u << lane);
  });
  if (!lanes) return 0;
  load_tile(columns, lanes);
  lanes = lanes_that_suit_lists(lanes);
  if (!lanes) return 0;

  for_each_bit(lanes, [&](int lane) {
    losses_[lane] = {};
    unfinished_[lane].clear();
    if (keeps_graphs_) graphs_[lane].reset(n, space_.positions.data());
  });
  // Few enough for a float64 sum of their losses to lose next to nothing.
  constexpr int32_t kRowsAtOnce = 1024;
  for (int32_t row = 0; row < n; row += kRowsAtOnce) {
    poll_interrupt();
    search_rows({row, std::min(row + kRowsAtOnce, n)}, lanes, next);
  }
  far_.use_tile(tile_.exact);
  for_each_bit(lanes, [&](int lane) {
    if (!finish_far_rows(columns[lane], lane)) lanes &= ~(1u << lane);
  });
  return lanes;
}

void ListSearch::load_tile(std::span<const Column> columns, uint32_t lanes) {
  const size_t size = (static_cast<size_t>(space_.n_rows()) + kScreenLanes) * kScreenLanes;
  tile_.exact = exact_.reserve(size);
  tile_.scaled = scaled_.reserve(size);
  tile_.ranks = y_.ranks.data();
  tile_.nominal = y_.nominal;
  tile_.tags_hold_ranks = lists_.tags_hold_ranks();
  const double* values[kScreenLanes];
  for (int lane = 0; lane < kScreenLanes; ++lane) {
    // Idle lanes repeat a column that is known to be finite.
    const Column& column = columns[lanes >> lane & 1 ? lane : std::countr_zero(lanes)];
    values[lane] = column.values;
    tile_.centres[lane] = column.centre;
    tile_.weights[lane] = column.weight;
  }
  RANKSIEVE_DISPATCH(fill_tile)(values, space_.n_rows(), tile_);
}

// At large n, a few rows show whether the lists are too short for a column before the work is done.
uint32_t ListSearch::lanes_that_suit_lists(uint32_t lanes) {
  constexpr int32_t kProbes = 64, kLargeN = 4096;
  if (space_.n_rows() < kLargeN) return lanes;
  const int32_t step = space_.n_rows() / kProbes;
  int n_unfinished[kScreenLanes] = {};
  for (int32_t row = step / 2; row < kProbes * step; row += step) {
    RANKSIEVE_DISPATCH(screen_row)(tile_, row, lists_.list(row), lists_.length(), lanes, screened_);
    for_each_bit(screened_.unfinished, [&](int lane) { ++n_unfinished[lane]; });
  }
  for_each_bit(lanes, [&](int lane) {
    if (n_unfinished[lane] > kProbes / 3) lanes &= ~(1u << lane);
  });
  return lanes;
}

void ListSearch::search_rows(Span rows, uint32_t lanes, Lookahead next) {
  const auto screen = RANKSIEVE_DISPATCH(screen_row);
  std::ranges::fill(screened_.losses, 0);
  for (int32_t row = rows.begin; row < rows.end; ++row) {
    next.fetch(row);
    screen(tile_, row, lists_.list(row), lists_.length(), lanes, screened_);
    for_each_bit(screened_.unfinished,
                 [&](int lane) { unfinished_[lane].push_back({row, screened_.best_row[lane]}); });
    if (screened_.close_calls) settle_close_calls(row);
    if (!keeps_graphs_) continue;
    for_each_bit(lanes & ~(screened_.unfinished | screened_.close_calls),
                 [&](int lane) { graphs_[lane].nearest[row] = screened_.best_row[lane]; });
  }
  for_each_bit(lanes, [&](int lane) { losses_[lane].add(screened_.losses[lane]); });
}

void ListSearch::settle_close_calls(int32_t row) {
  Contender contenders[kMaxListLength];
  const int32_t count = screened_.n_contenders;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t other = screened_.contenders[i];
    contenders[i] = {space_.distance(row, other), static_cast<double>(y_.pair_loss(row, other)),
                     other, 0};
  }
  RANKSIEVE_DISPATCH(settle_row)(tile_, row, contenders, keeps_graphs_, screened_);
  for_each_bit(keeps_graphs_ ? screened_.close_calls : 0, [&](int lane) {
    nearest_.reset();
    for (const Contender& other : std::span(contenders, count)) {
      if (other.nearest_in >> lane & 1) nearest_.offer(0, {other.row, other.row + 1});
    }
    nearest_.commit(row, graphs_[lane], graphs_[lane].ties);
  });
}

bool ListSearch::finish_far_rows(const Column& column, int lane) {
  far_.start(column, lane);
  for (const Unfinished& unfinished : unfinished_[lane]) {
    const int32_t row = unfinished.row, cell = space_.cells.cell_of[row];
    const double value = column.values[row];
    const auto distance_to = [&](int32_t other, double base) {
      return base + squared_gap(value - column.values[other], column.weight);
    };
    const auto visit = [&](int32_t other_cell, double base) {
      const Span rows = space_.cells.span(other_cell);
      for (int32_t other = rows.begin; other < rows.end; ++other) {
        if (other != row) nearest_.offer(distance_to(other, base), {other, other + 1});
      }
      return rows.size();
    };
    const int32_t best = unfinished.best;
    nearest_.reset(best == row ? kInfinity
                               : distance_to(best, space_.distance(row, best)) * kTieFactor);
    visit(cell, 0);
    far_.search(cell, value, nearest_, visit);
    if (far_.is_over_budget()) return false;

    losses_[lane].add(mean_pair_loss(row, nearest_, y_));
    if (keeps_graphs_) nearest_.commit(row, graphs_[lane], graphs_[lane].ties);
  }
  return true;
}

}  // namespace ranksieve
