// The CUDA twin of soft_neighbors.simd.cpp. Here z and its gradient are stored column by column.
#pragma once

#include "neighbors/tile.cuh"
#include "soft_codec/soft_neighbors.h"

namespace ranksieve {

template <class T>
__device__ void tile_distances(const SoftNeighbors<T>& p, int64_t row, int64_t start,
                               T (&distances)[kTileRows]) {
  for (int j = 0; j < kTileRows; ++j) distances[j] = 0;
  for_tile_columns(p.z, p.n, p.dims, start, [&](int64_t d, const T* others) {
    const T own = p.z[d * p.n + row];
    for (int j = 0; j < kTileRows; ++j)
      distances[j] = fma(own - others[j], own - others[j], distances[j]);
  });
  RANKSIEVE_UNROLL
  for (int j = 0; j < kTileRows; ++j) {
    const bool counts = start + j < p.n && start + j != row && p.ranks[start + j] != 0;
    distances[j] = counts ? sqrt(distances[j]) : T(INFINITY);
  }
}

// Each problem of a batch has blocks of its own.
struct Place {
  int64_t problem, index;
};

__device__ inline Place place_in_batch(int64_t n) {
  const int64_t padded = (n + kThreads - 1) / kThreads * kThreads;
  return {global_thread() / padded, global_thread() % padded};
}

template <class T>
__global__ void soft_forward(SoftNeighbors<T> batch) {
  const Place place = place_in_batch(batch.n);
  const SoftNeighbors<T> p = batch.problem(place.problem);
  const int64_t index = place.index, row = index < p.n ? index : p.n - 1;
  T nearest = kNoDistance<T>, total = 0, weighted = 0;
  for (int64_t start = 0; start < p.n; start += kTileRows) {
    T distances[kTileRows];
    tile_distances(p, row, start, distances);
    const T before = nearest;
    for (int j = 0; j < kTileRows; ++j) nearest = fmin(nearest, distances[j]);
    T tile_total = 0, tile_weighted = 0;
    RANKSIEVE_UNROLL
    for (int j = 0; j < kTileRows; ++j) {
      const T weight = exp((nearest - distances[j]) * p.beta);
      tile_total += weight;
      tile_weighted +=
          weight * pair_value(p.value, p.ranks[row] - p.ranks[start + j < p.n ? start + j : row]);
    }
    const T rescale = exp((nearest - before) * p.beta);
    total = total * rescale + tile_total;
    weighted = weighted * rescale + tile_weighted;
  }
  if (index >= p.n) return;
  const bool is_dropped = p.ranks[row] == 0;
  p.mean[row] = is_dropped ? 0 : weighted / total;
  p.nearest[row] = is_dropped ? 0 : nearest;
  p.total[row] = is_dropped ? 1 : total;
}

// `grad_z` starts at zero.
template <class T>
__global__ void soft_backward(SoftNeighbors<T> batch, const T* scale, T* grad_z) {
  const Place place = place_in_batch(batch.n);
  const SoftNeighbors<T> p = batch.problem(place.problem);
  const int64_t index = place.index, row = index < p.n ? index : p.n - 1;
  scale += place.problem * p.n;
  grad_z += place.problem * p.n * p.dims;
  const auto pull_of = [&](int64_t from, int64_t to, T distance) {
    const T excess = pair_value(p.value, p.ranks[from] - p.ranks[to]) - p.mean[from];
    return scale[from] * exp((p.nearest[from] - distance) * p.beta) * excess;
  };
  for (int64_t start = 0; start < p.n; start += kTileRows) {
    T pulls[kTileRows];
    tile_distances(p, row, start, pulls);
    RANKSIEVE_UNROLL
    for (int j = 0; j < kTileRows; ++j) {
      const int64_t other = start + j < p.n ? start + j : row;
      const T distance = pulls[j];
      pulls[j] = distance == 0
                     ? 0
                     : (pull_of(row, other, distance) + pull_of(other, row, distance)) / distance;
    }
    for_tile_columns(p.z, p.n, p.dims, start, [&](int64_t d, const T* others) {
      const T own = p.z[d * p.n + row];
      T sum = 0;
      for (int j = 0; j < kTileRows; ++j) sum = fma(pulls[j], own - others[j], sum);
      if (index < p.n && p.ranks[row] != 0) grad_z[d * p.n + row] += sum;
    });
  }
}

}  // namespace ranksieve
