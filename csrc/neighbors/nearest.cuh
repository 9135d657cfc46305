// Exact nearest neighbours by brute force, with the CPU's distances and tie rule.
#pragma once

#include "neighbors/distance.h"
#include "neighbors/tile.cuh"
#include "rank/pair_value.h"

namespace ranksieve {

// Columns are stored one after another, and each candidate is searched together with the base.
struct NearestProblem {
  const double *base, *base_weights, *candidates, *weights, *ranks;
  int64_t n, dims;
  PairValue value;
  // Per candidate and row: the mean pair value over the nearest rows, and the lowest of them.
  double* means;
  int64_t* lowest;
};

// A block takes kThreads rows of one candidate.
__global__ void find_nearest(NearestProblem p) {
  const int64_t row_blocks = (p.n + kThreads - 1) / kThreads, candidate = blockIdx.x / row_blocks;
  const int64_t index = blockIdx.x % row_blocks * kThreads + threadIdx.x,
                row = index < p.n ? index : p.n - 1;

  // The first pass finds the least distance, and the second those that tie with it.
  double least = INFINITY, total = 0;
  int64_t count = 0, lowest = 0;
  for (int pass = 0; pass < 2; ++pass) {
    for (int64_t start = 0; start < p.n; start += kTileRows) {
      double distances[kTileRows] = {};
      const auto add = [&](const double* columns, const double* weights, int64_t n_columns) {
        for_tile_columns(columns, p.n, n_columns, start, [&](int64_t c, const double* others) {
          const double own = columns[c * p.n + row], weight = weights[c];
          for (int j = 0; j < kTileRows; ++j) distances[j] += squared_gap(own - others[j], weight);
        });
      };
      add(p.base, p.base_weights, p.dims);
      add(p.candidates + candidate * p.n, p.weights + candidate, 1);
      RANKSIEVE_UNROLL
      for (int j = 0; j < kTileRows; ++j) {
        const int64_t other = start + j;
        if (other >= p.n || other == row) continue;
        if (pass == 0) {
          least = fmin(least, distances[j]);
        } else if (distances[j] <= least * kTieFactor) {
          total += pair_value(p.value, p.ranks[row] - p.ranks[other]);
          if (count++ == 0) lowest = other;
        }
      }
    }
  }
  if (index >= p.n) return;
  p.means[candidate * p.n + row] = total / static_cast<double>(count);
  p.lowest[candidate * p.n + row] = lowest;
}

}  // namespace ranksieve
