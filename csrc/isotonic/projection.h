// The projections of pools.h for a batch of rows, and their derivatives.
#pragma once

#include "isotonic/pools.h"

namespace ranksieve {

template <class T>
struct ProjectionBatch {
  const T* values;
  const bool* mask;  // or null, to keep all
  int64_t n_rows;
  int32_t n;
  Projected kind;
  int64_t k;
  double strength;
  T* out;
  // For each row: the pool of each input, and then for a sort that of each output.
  int32_t* pools;
};

template <class T>
void project_rows(const ProjectionBatch<T>& batch, int n_threads);

// Every Jacobian of a projection, and its transpose, is built on the means within pools.
template <class T>
struct PoolMeans {
  const T* values;
  const int32_t *from, *to;  // the pools of the values and of the results, `stride` apart by row
  int64_t n_rows, stride;
  int32_t n;
  bool residual;  // give (value - mean) / strength instead of the mean
  double strength;
  T* out;
};

template <class T>
void pool_means(const PoolMeans<T>& batch, int n_threads);

}  // namespace ranksieve
