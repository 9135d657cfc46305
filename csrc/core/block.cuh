// What the CUDA kernels share. They use only shared memory and __syncthreads, and no thread returns
// before a barrier, so that tests/support/emulator can run them unchanged.
#pragma once

#include <cmath>
#include <cstdint>

namespace ranksieve {

constexpr int kThreads = 64;

__device__ inline int64_t global_thread() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

// The sum of every thread's value, for every thread, always in the same order.
__device__ inline double block_sum(double value) {
  __shared__ double values[kThreads];
  values[threadIdx.x] = value;
  __syncthreads();
  double sum = 0;
  for (int thread = 0; thread < kThreads; ++thread) sum += values[thread];
  __syncthreads();
  return sum;
}

}  // namespace ranksieve
