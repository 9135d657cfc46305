#include "foci/lists/list_tile.h"

namespace ranksieve {

static_assert(ColumnLoader::kMaxBatch == kScreenLanes);

uint32_t ListTile::fill(std::span<const Column> columns, uint32_t lanes) {
  for_each_bit(lanes, [&](int lane) {
    const Column& column = columns[lane];
    if ((column.high - column.low) * column.weight > kMaxScreenExtent) lanes &= ~(1u << lane);
  });
  if (!lanes) return 0;
  const size_t size = (static_cast<size_t>(n_) + kScreenLanes) * kScreenLanes;
  exact = exact_.reserve(size);
  scaled = scaled_.reserve(size);
  const double* values[kScreenLanes];
  for (int lane = 0; lane < kScreenLanes; ++lane) {
    // Idle lanes repeat a column that is known to be finite.
    const Column& column = columns[lanes >> lane & 1 ? lane : std::countr_zero(lanes)];
    values[lane] = column.values;
    centres[lane] = column.centre;
    weights[lane] = column.weight;
  }
  RANKSIEVE_DISPATCH(fill_tile)(values, n_, *this);
  return lanes;
}

}  // namespace ranksieve
