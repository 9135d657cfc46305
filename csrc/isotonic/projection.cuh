// The CUDA twin of projection.cpp, from sorted rows. A block takes a row. Each thread pools a
// stretch of it, and then one joins the stretches, which costs only the merges across their ends.
#pragma once

#include "core/block.cuh"
#include "isotonic/pools.h"

namespace ranksieve {

struct SortedRows {
  const double* sorted;
  const int64_t* counts;  // each row's kept values, which come first
  int64_t n;
  Projected kind;
  int64_t k;
  double strength;
  Pool* tags;  // scratch: each pool is stored at its first and its last position
  double* out;
  int32_t* pools;
};

// Joins two pooled stretches, [begin, middle) and [middle, end).
__device__ inline void join(const Projection& p, Pool* tags, int32_t begin, int32_t middle,
                            int32_t end) {
  if (middle == begin || middle == end) return;
  for (Pool pool = tags[middle];;) {
    Pool left = pool, right = pool;
    if (pool.begin > begin && p.must_merge(tags[pool.begin - 1], pool)) {
      left = tags[pool.begin - 1];
    } else if (pool.end < end && p.must_merge(pool, tags[pool.end])) {
      right = tags[pool.end];
    } else {
      return;
    }
    pool = p.merged(left, right);
    tags[right.begin] = tags[pool.begin] = tags[pool.end - 1] = pool;
  }
}

__global__ void project_sorted(SortedRows rows) {
  __shared__ int32_t last_begin[kThreads];
  const int64_t first = blockIdx.x * rows.n, count = rows.counts[blockIdx.x];
  const Projection p{rows.kind, rows.sorted + first, static_cast<int32_t>(count), rows.k,
                     rows.strength};
  Pool* const tags = rows.tags + first;
  const auto edge = [&](int thread) { return static_cast<int32_t>(count * thread / kThreads); };
  const int32_t begin = edge(threadIdx.x), end = edge(threadIdx.x + 1);
  for (int32_t i = begin; i < end; ++i) {
    tags[i] = {i, i + 1, 0};
    join(p, tags, begin, i, i + 1);
  }
  __syncthreads();
  for (int thread = 1; threadIdx.x == 0 && thread < kThreads; ++thread) {
    join(p, tags, 0, edge(thread), edge(thread + 1));
  }
  __syncthreads();
  int32_t last = 0;
  for (int32_t i = begin; i < end; ++i) last = tags[i].begin == i ? i : last;
  last_begin[threadIdx.x] = last;
  __syncthreads();
  int32_t start = 0;
  for (unsigned thread = 0; thread < threadIdx.x; ++thread) {
    start = last_begin[thread] > start ? last_begin[thread] : start;
  }
  for (; begin < end && start < end; start = tags[start].end) {
    const Pool pool = tags[start];
    p.project(pool, start > begin ? start : begin, pool.end < end ? pool.end : end,
              [&](int32_t i, double result) {
                rows.out[first + i] = result;
                rows.pools[first + i] = pool.begin;
              });
  }
}

}  // namespace ranksieve
