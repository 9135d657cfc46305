// All that needs nvcc and a driver. tests/support/emulator/cuda/runtime.cuh stands in for it.
#pragma once

#include <cuda_runtime.h>

#include <cub/device/device_segmented_sort.cuh>

#include "cuda/request.h"

#define RANKSIEVE_UNROLL _Pragma("unroll")

namespace ranksieve {

inline void check(cudaError_t status, const std::string& what) {
  if (status != cudaSuccess) throw std::runtime_error(what + ": " + cudaGetErrorString(status));
}

template <class... Parameters, class... Arguments>
void launch_blocks(const Request& request, void (*kernel)(Parameters...), unsigned n_blocks,
                   unsigned n_threads, Arguments... arguments) {
  kernel<<<n_blocks, n_threads, 0, reinterpret_cast<cudaStream_t>(request.stream)>>>(arguments...);
  check(cudaGetLastError(), request.kernel);
}

// A stable sort of each segment. With no workspace it only sets `bytes`.
inline void sort_segments(void* workspace, size_t& bytes, const double* values, double* sorted,
                          const int64_t* places, int64_t* order, int64_t total, int64_t n_segments,
                          const int64_t* starts, uintptr_t stream) {
  check(cub::DeviceSegmentedSort::StableSortPairs(
            workspace, bytes, values, sorted, places, order, total, n_segments, starts,
            starts ? starts + 1 : starts, reinterpret_cast<cudaStream_t>(stream)),
        "sort");
}

}  // namespace ranksieve
