#include "rank/batch_keys.h"

#include <algorithm>
#include <cmath>

#include "core/bits.h"
#include "rank/sort_network.h"

namespace ranksieve {

static_assert(ColumnLoader::kMaxBatch == kNetworkLanes);

void BatchKeys::sort(std::span<const Column> columns, uint32_t lanes, int32_t n) {
  constexpr int32_t kMinRows = 16, kMinColumns = 4;
  std::ranges::fill(keys_of_, nullptr);
  if (n < kMinRows || n > kMaxRows || std::popcount(lanes) < kMinColumns) return;

  index_bits_ = std::bit_width(static_cast<uint32_t>(n - 1));
  const size_t stride = (size_t{1} << index_bits_) + kNetworkLanes;
  int32_t* const keys = keys_.reserve(stride * kNetworkLanes);
  NetworkColumn taken[kNetworkLanes];
  int count = 0;
  for_each_bit(lanes, [&](int lane) {
    const Column& column = columns[lane];
    const double scale = ((kNetworkKeys >> index_bits_) - 1) / (column.high - column.low);
    if (column.status != ColumnStatus::usable || !std::isnormal(scale)) return;
    taken[count] = {column.values, column.low, scale, keys + count * stride};
    keys_of_[lane] = taken[count++].keys;
  });
  if (count == 0) return;
  std::fill(taken + count, taken + kNetworkLanes, taken[0]);
  RANKSIEVE_DISPATCH(sort_by_network)(taken, count, n, index_bits_,
                                      scratch_.reserve(kNetworkLanes << index_bits_));
}

}  // namespace ranksieve
