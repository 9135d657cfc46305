#include "foci/genotype_search.h"

#include <cmath>

#include "core/exact_sum.h"
#include "core/parallel.h"

namespace ranksieve {

static_assert(GenotypeTile::kLanes == kGenotypeLanes);

RankRuns::RankRuns(const Cells& cells, const Response& y) : rises(y.size()) {
  rows.resize(y.size());
  std::vector<int32_t> next = cells.starts;
  for (int32_t row : y.ascending) rows[next[cells.cell_of[row]]++] = row;

  int64_t n_rows = 0, span = 0;
  const auto end_run = [&](int32_t end, bool ends_class, bool ends_cell) {
    for (int32_t row = end - 2; row >= end - n_rows; --row) rises[row] += rises[row + 1];
    runs.push_back({end, static_cast<uint32_t>(span), ends_class, ends_cell});
    n_rows = span = 0;
  };
  for (int32_t row = 0; row < y.size(); ++row) {
    const bool ends_cell = row + 1 == cells.starts[cells.cell_of[row] + 1];
    const int32_t step = ends_cell ? 0 : y.ranks[rows[row + 1]] - y.ranks[rows[row]];
    const bool ends_class = y.nominal && step != 0;
    const int32_t gap = y.nominal ? 0 : step;
    if (n_rows == kMaxRunRows || (span + gap) * (n_rows + 1) * (n_rows + 2) / 2 > kMaxRunSum) {
      end_run(row, false, false);
    }
    rises[row] = static_cast<float>(gap);
    ++n_rows;
    span += gap;
    if (ends_class || ends_cell) end_run(row + 1, ends_class, ends_cell);
  }
  if (std::is_sorted(rows.begin(), rows.end())) rows = {};
}

void GenotypeSearch::count(const GenotypeTile& tile, std::span<const RankRuns> permuted_runs) {
  codes_ = tile.codes();
  counts_.resize(space_.cells.size());
  group_losses_.resize(1 + permuted_runs.size());
  for (size_t i = 0; i < group_losses_.size(); ++i) {
    poll_interrupt();
    const RankRuns& y = i ? permuted_runs[i - 1] : runs_;
    RANKSIEVE_DISPATCH(count_genotypes)(codes_, y.rows.empty() ? nullptr : y.rows.data(),
                                        y.rises.data(), y.runs.data(), std::ssize(y.runs),
                                        counts_.data(), group_losses_[i].data());
  }
}

double GenotypeSearch::loss(int lane, Scaling scaling, PermutedLosses* permuted) {
  const double weight = weight_of(lane, scaling);
  if (std::isnan(weight)) return NAN;
  ExactSum sum;
  sum.add(group_losses_[0][slot_of(lane)]);
  for (int32_t b = 1; b < std::ssize(group_losses_); ++b)
    permuted->add(b - 1, group_losses_[b][slot_of(lane)]);
  for (int32_t cell = 0; cell < space_.cells.size(); ++cell) {
    if (cell % 1024 == 1023) poll_interrupt();
    for (int level = 0; level < kGenotypeLevels; ++level) {
      if (count_of(cell, level, lane) == 1)
        sum.add(lone_row_loss(cell, level, lane, weight, permuted));
    }
  }
  return sum.value();
}

double GenotypeSearch::weight_of(int lane, Scaling scaling) const {
  std::array<int32_t, kGenotypeLevels> totals{};
  for (int32_t cell = 0; cell < space_.cells.size(); ++cell) {
    for (int level = 0; level < kGenotypeLevels; ++level)
      totals[level] += count_of(cell, level, lane);
  }
  return genotype_weight(totals, scaling);
}

double GenotypeSearch::lone_row_loss(int32_t cell, int level, int lane, double weight,
                                     PermutedLosses* permuted) {
  const auto visit = [&](int32_t other_cell, double base) {
    for (int other = 0; other < kGenotypeLevels; ++other) {
      if (count_of(other_cell, other, lane) == 0 || (other_cell == cell && other == level))
        continue;
      nearest_.offer(base + squared_gap(level - other, weight), {other_cell, other});
    }
  };
  const auto limit = [&] { return nearest_.limit(); };
  nearest_.reset();
  visit(cell, 0);
  if (!lists_.walk(cell, limit, visit)) {
    const double horizon = lists_.horizon(cell);
    space_.tree.search(cell, limit, [&](int32_t other_cell, double base) {
      if (base >= horizon) visit(other_cell, base);
    });
  }

  int32_t row = space_.cells.starts[cell];
  while (code(row, lane) != level) ++row;
  int64_t total = 0, count = 0;
  nearest_.for_each([&](Group group) {
    const Span rows = space_.cells.span(group.cell);
    // Rows are in rank order, and those above an ordered row cost it nothing.
    for (int32_t other = rows.begin;
         other < rows.end && (y_.nominal || y_.ranks[other] < y_.ranks[row]); ++other) {
      total += y_.pair_loss(row, other) & -int32_t{code(other, lane) == group.level};
    }
    count += count_of(group.cell, group.level, lane);
  });
  if (permuted) {
    neighbors_.clear();
    nearest_.for_each([&](Group group) {
      const Span rows = space_.cells.span(group.cell);
      for (int32_t other = rows.begin; other < rows.end; ++other) {
        if (code(other, lane) == group.level) neighbors_.push_back(other);
      }
    });
    permuted->add_row(row, neighbors_, static_cast<int32_t>(count));
  }
  return static_cast<double>(total) / static_cast<double>(count);
}

}  // namespace ranksieve
