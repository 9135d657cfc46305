// Ranks from sorted segments of n values. `order` gives each value's place in its own segment.
#pragma once

#include "core/block.cuh"
#include "rank/rank_method.h"

namespace ranksieve {

// How many of the sorted values are below `value`, or with `inclusive`, at most `value`.
__device__ inline int64_t count_below(const double* sorted, int64_t n, double value,
                                      bool inclusive) {
  int64_t low = 0;
  for (int64_t high = n; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (sorted[middle] < value || (inclusive && sorted[middle] == value)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// A thread takes a value. For every method but dense.
__global__ void tied_ranks(const double* sorted, const int64_t* order, int64_t n, int64_t total,
                           RankMethod method, double* ranks) {
  const int64_t index = global_thread(), first = index - index % n;
  if (index >= total) return;
  int64_t low = index - first + 1, high = low;
  if (method != RankMethod::ordinal) {
    low = count_below(sorted + first, n, sorted[index], false) + 1;
    high = count_below(sorted + first, n, sorted[index], true);
  }
  const int64_t twice = method == RankMethod::min   ? 2 * low
                        : method == RankMethod::max ? 2 * high
                                                    : low + high;
  ranks[first + order[index]] = static_cast<double>(twice) / 2;
}

// A block takes a segment, and each thread a stretch of it.
__global__ void dense_ranks(const double* sorted, const int64_t* order, int64_t n, double* ranks) {
  __shared__ int64_t n_new_values[kThreads];
  const int64_t first = blockIdx.x * n;
  const int64_t begin = first + n * threadIdx.x / kThreads,
                end = first + n * (threadIdx.x + 1) / kThreads;
  const auto is_new = [&](int64_t i) { return i == first || sorted[i] != sorted[i - 1]; };
  int64_t rank = 0;
  for (int64_t i = begin; i < end; ++i) rank += is_new(i);
  n_new_values[threadIdx.x] = rank;
  __syncthreads();
  rank = 0;
  for (unsigned thread = 0; thread < threadIdx.x; ++thread) rank += n_new_values[thread];
  for (int64_t i = begin; i < end; ++i) {
    rank += is_new(i);
    ranks[first + order[i]] = static_cast<double>(rank);
  }
}

}  // namespace ranksieve
