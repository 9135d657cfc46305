// The CUDA twin of column_sums.simd.cpp.
#pragma once

#include "core/block.cuh"

namespace ranksieve {

// A thread sums every `n_parts`-th row of one column. `out` is (n_parts, 3, p); adding up the parts
// afterwards, not with atomics, keeps the result repeatable.
template <class T>
__global__ void partial_column_sums(const T* values, int64_t n, int64_t p, int64_t n_parts,
                                    double* out) {
  const int64_t column = global_thread() % p, part = global_thread() / p;
  if (part >= n_parts) return;
  double sums[3] = {};
  for (int64_t row = part; row < n; row += n_parts) {
    const double value = values[row * p + column];
    sums[0] += value;
    sums[1] += fabs(value);
    sums[2] += value * value;
  }
  for (int kind = 0; kind < 3; ++kind) out[(part * 3 + kind) * p + column] = sums[kind];
}

}  // namespace ranksieve
