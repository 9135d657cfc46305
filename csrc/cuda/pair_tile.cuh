// All pairs of rows, a tile at a time. A warp keeps four rows, and each of its lanes meets them
// with four of the tile's, so that two loads from shared memory serve sixteen pairs.
#pragma once

#include "cuda/elements.cuh"

namespace ranksieve::gpu {

constexpr int kOwn = 4, kOthers = 4, kTileColumns = 8;
constexpr int kBlockRows = kWarps * kOwn, kTileRows = kWarp * kOthers;

template <class T>
using Pairs = T[kOwn][kOthers];

// Which rows a thread pairs: the block's from `block_first`, and the tile's from `tile_first`.
struct TilePlace {
  int32_t n, block_first, tile_first;

  __device__ int32_t own(int i) const { return block_first + warp() * kOwn + i; }
  __device__ int32_t other(int j) const { return tile_first + lane() * kOthers + j; }

  // Squared distances start at zero, or at infinity for a row itself and those that aren't `kept`.
  template <class T, class Kept>
  __device__ void start(Pairs<T>& squares, Kept kept) const {
    RANKSIEVE_UNROLL
    for (int j = 0; j < kOthers; ++j) {
      const T first = other(j) < n && kept(j) ? T(0) : T(INFINITY);
      RANKSIEVE_UNROLL
      for (int i = 0; i < kOwn; ++i) squares[i][j] = own(i) == other(j) ? T(INFINITY) : first;
    }
  }
};

// How the matrix is stored, so that neighbouring threads load neighbouring values.
enum class Stored { by_rows, by_columns };

template <class T>
class PairTile {
 public:
  // Takes `read(row, column)` for up to kTileColumns columns. All else is zero.
  template <Stored kStored, class Read>
  __device__ void load(TilePlace place, int n_columns, Read read) {
    __syncthreads();
    fill<kStored, kBlockRows>(own_, place.block_first, place.n, n_columns, read);
    fill<kStored, kTileRows>(others_, place.tile_first, place.n, n_columns, read);
    __syncthreads();
  }

  // Calls `use(i, j, own value - other value)` for the thread's pairs.
  template <class Use>
  __device__ void for_gaps(int column, Use use) const {
    const auto own = Pack<T, kOwn>::at(own_[column] + warp() * kOwn);
    const auto others = Pack<T, kOthers>::at(others_[column] + lane() * kOthers);
    RANKSIEVE_UNROLL
    for (int i = 0; i < kOwn; ++i) {
      RANKSIEVE_UNROLL
      for (int j = 0; j < kOthers; ++j) use(i, j, own.values[i] - others.values[j]);
    }
  }

  // Adds the squared gaps of `dims` columns. The last of them stay in the tile.
  template <Stored kStored, class Read>
  __device__ void add_squares(TilePlace place, int32_t dims, Pairs<T>& squares, Read read) {
    for (int32_t first = 0; first < dims; first += kTileColumns) {
      const int count = min(dims - first, kTileColumns);
      load<kStored>(place, count, [&](int32_t row, int c) { return read(row, first + c); });
      for (int c = 0; c < count; ++c)
        for_gaps(c, [&](int i, int j, T gap) { squares[i][j] = fma(gap, gap, squares[i][j]); });
    }
  }

 private:
  // The padding spreads a row's columns over the banks.
  template <int kRows>
  using Columns = T[kTileColumns][kRows + 4];

  template <Stored kStored, int kRows, class Read>
  __device__ static void fill(Columns<kRows>& columns, int32_t first, int32_t n, int n_columns,
                              Read read) {
    RANKSIEVE_UNROLL
    for (unsigned step = 0; step < kRows * kTileColumns / kThreads; ++step) {
      const unsigned i = step * kThreads + threadIdx.x;
      const int row = kStored == Stored::by_rows ? i / kTileColumns : i % kRows;
      const int column = kStored == Stored::by_rows ? i % kTileColumns : i / kRows;
      columns[column][row] = first + row < n && column < n_columns ? read(first + row, column) : 0;
    }
  }

  alignas(kPackBytes) Columns<kBlockRows> own_;
  alignas(kPackBytes) Columns<kTileRows> others_;
};

}  // namespace ranksieve::gpu
