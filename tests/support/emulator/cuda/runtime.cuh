// Stands in for csrc/cuda/runtime.cuh: an OS thread per CUDA thread, and one block at a time.
#pragma once

#include <math.h>

#include <algorithm>
#include <barrier>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <thread>

#include "cuda/request.h"

#define __global__
#define __device__
#define __shared__ static
#define RANKSIEVE_UNROLL
#define __syncthreads() emulated_barrier(__FILE__, __LINE__)

struct Index {
  unsigned x;
};
inline thread_local Index threadIdx, blockIdx;
inline std::barrier<>* block_barrier;

// REMOVE_BARRIER=file:line leaves one out, to show that the tests would notice.
inline void emulated_barrier(const char* file, int line) {
  static const char* removed = std::getenv("REMOVE_BARRIER");
  if (removed && (file + (":" + std::to_string(line))).ends_with(removed)) return;
  block_barrier->arrive_and_wait();
}

namespace ranksieve {

template <class Kernel, class... Arguments>
void launch_blocks(const Request&, Kernel kernel, unsigned n_blocks, unsigned n_threads,
                   Arguments... arguments) {
  std::barrier<> within(n_threads), between(n_threads);
  block_barrier = &within;
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < n_threads; ++thread) {
    threads.emplace_back([&, thread] {
      for (threadIdx.x = thread, blockIdx.x = 0; blockIdx.x < n_blocks; ++blockIdx.x) {
        kernel(arguments...);
        between.arrive_and_wait();
      }
    });
  }
}

inline void sort_segments(void* workspace, size_t& bytes, const double* values, double* sorted,
                          const int64_t* places, int64_t* order, int64_t total, int64_t n_segments,
                          const int64_t* starts, uintptr_t) {
  bytes = 1;
  if (!workspace) return;
  std::vector<int64_t> from(total);
  std::iota(from.begin(), from.end(), 0);
  for (int64_t s = 0; s < n_segments; ++s) {
    std::stable_sort(from.begin() + starts[s], from.begin() + starts[s + 1],
                     [&](int64_t a, int64_t b) { return values[a] < values[b]; });
  }
  for (int64_t i = 0; i < total; ++i) sorted[i] = values[from[i]], order[i] = places[from[i]];
}

}  // namespace ranksieve
