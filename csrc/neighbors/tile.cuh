// A thread owns a row, and the other rows pass through shared memory a tile at a time.
#pragma once

#include "core/block.cuh"

namespace ranksieve {

constexpr int kTileRows = 16, kTileColumns = 16;

// Calls `use(column, others)` for each of `n_columns` columns of n values, where `others` holds the
// column's values in the tile from `start`. Past the last row they repeat it.
template <class T, class Use>
__device__ void for_tile_columns(const T* columns, int64_t n, int64_t n_columns, int64_t start,
                                 Use use) {
  __shared__ T tile[kTileColumns][kTileRows];
  for (int64_t first = 0; first < n_columns; first += kTileColumns) {
    const int count =
        n_columns - first < kTileColumns ? static_cast<int>(n_columns - first) : kTileColumns;
    for (int i = threadIdx.x; i < count * kTileRows; i += kThreads) {
      const int64_t row = start + i % kTileRows;
      tile[i / kTileRows][i % kTileRows] =
          columns[(first + i / kTileRows) * n + (row < n ? row : n - 1)];
    }
    __syncthreads();
    for (int c = 0; c < count; ++c) use(first + c, tile[c]);
    __syncthreads();
  }
}

}  // namespace ranksieve
