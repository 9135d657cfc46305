// What kernels need of nvcc and a driver. tests/support/emulator/cuda/runtime.cuh stands in for it.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "cuda/tensor.h"

#define RANKSIEVE_UNROLL _Pragma("unroll")

namespace ranksieve::gpu {

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

template <class... Parameters, class... Arguments>
void launch_blocks(const Stream& stream, void (*kernel)(Parameters...), unsigned n_blocks,
                   unsigned n_threads, Arguments... arguments) {
  kernel<<<n_blocks, n_threads, 0, reinterpret_cast<cudaStream_t>(stream.handle)>>>(arguments...);
  check(cudaGetLastError());
}

// The hardware's exponential. Its error grows with -x, where a softmax has little weight.
__device__ inline float quick_exp(float x) { return __expf(x); }
__device__ inline double quick_exp(double x) { return exp(x); }

}  // namespace ranksieve::gpu
