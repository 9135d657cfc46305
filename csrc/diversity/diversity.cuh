// The CUDA twin of diversity.simd.cpp. A block takes a row.
#pragma once

#include "core/block.cuh"

namespace ranksieve {

template <class T>
__device__ double row_mean(const T* row, int64_t dims) {
  double sum = 0;
  for (int64_t i = threadIdx.x; i < dims; i += kThreads) sum += row[i];
  return block_sum(sum) / static_cast<double>(dims);
}

template <class T>
__global__ void diversity_sums(const T* x, int64_t dims, T* out) {
  const T* row = x + blockIdx.x * dims;
  const double mean = row_mean(row, dims);
  double squares = 0;
  for (int64_t i = threadIdx.x; i < dims; i += kThreads)
    squares += (row[i] - mean) * (row[i] - mean);
  squares = block_sum(squares);
  if (threadIdx.x == 0) out[blockIdx.x] = static_cast<T>(2 * static_cast<double>(dims) * squares);
}

template <class T>
__global__ void diversity_gradient(const T* x, const T* grad, int64_t dims, T* out) {
  const int64_t first = blockIdx.x * dims;
  const double mean = row_mean(x + first, dims),
               scale = 4 * static_cast<double>(dims) * grad[blockIdx.x];
  for (int64_t i = first + threadIdx.x; i < first + dims; i += kThreads)
    out[i] = static_cast<T>((x[i] - mean) * scale);
}

}  // namespace ranksieve
