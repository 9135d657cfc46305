#include "study/score_table.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/parallel.h"

namespace ranksieve {

ScoreTable::ScoreTable(std::span<const ScoreColumn> columns, int32_t n_stored, int n_threads)
    : n_tiles_((int64_t{n_stored} + kTile - 1) / kTile),
      n_groups_((std::ssize(columns) + kGroup - 1) / kGroup),
      units_(n_columns()),
      totals_(n_columns()) {
  const int64_t group_size = n_tiles_ * kTileValues;
  values_.reserve(n_groups_ * group_size);
  parallel_chunks(columns.size(), kGroup, threads_for(n_stored, n_threads), [&] {
    return [&](int64_t begin, int64_t end) {
      std::fill_n(values_.data() + begin / kGroup * group_size, group_size, 0);
      for (int64_t index = begin; index < end; ++index) fill(columns[index], index);
    };
  });
}

void ScoreTable::fill(const ScoreColumn& column, int index) {
  constexpr int32_t kSpan = kTile * kTilesPerSpan;
  const auto& [people, values] = column;
  const auto value = [&](size_t i) { return values ? values[i] : 1.0; };

  double heaviest = 0;
  for (size_t i = 0; i < people.size();) {
    const int32_t end = (people[i] / kSpan + 1) * kSpan;
    double weight = 0;
    for (; i < people.size() && people[i] < end; ++i) weight += std::abs(value(i));
    if (!std::isfinite(weight)) throw std::invalid_argument("scores must be finite");
    heaviest = std::max(heaviest, weight);
  }
  // The margin leaves room for every value to be rounded up.
  const int power = heaviest > 1e-200 ? std::ilogb(1.00001 * heaviest) - 30 : 0;
  const double scale = std::ldexp(1.0, -power);

  int32_t* const out = values_.data() + index / kGroup * n_tiles_ * kTileValues + index % kGroup;
  int64_t total = 0;
  for (size_t i = 0; i < people.size(); ++i) {
    const auto rounded = static_cast<int32_t>(std::lrint(value(i) * scale));
    const uint32_t row = people[i];
    out[int64_t{row / kTile} * kTileValues + row_in_tile(row % kTile) * kGroup] = rounded;
    total += rounded;
  }
  units_[index] = 1 / scale;
  totals_[index] = total / scale;
}

}  // namespace ranksieve
