// The core of the soft coefficient: mean_i = sum_j P_ij v(i, j), where P_i is the softmax over
// j != i of -beta |z_i - z_j|. This is attention with a scalar value, so it is tiled with an online
// softmax and recomputed in the backward pass. Nothing of size n by n is stored.
#pragma once

#include <cstdint>

#include "core/cpu.h"
#include "rank/pair_value.h"

namespace ranksieve {

template <class T>
struct SoftNeighbors {
  const T* z;  // n rows of `dims`, all finite; on a GPU, stored column by column
  const T* ranks;
  int64_t n, dims;
  T beta;
  PairValue value;
  // Written by the forward pass, and read by the backward one.
  T* mean;
  T* nearest;  // each row's least distance
  T* total;    // its sum of exp(-beta (distance - nearest))
};

template <class T>
void soft_neighbors_forward(const SoftNeighbors<T>& problem, int n_threads);

// The gradient of sum_i grad_mean_i mean_i in z. A distance of 0 has gradient 0.
template <class T>
void soft_neighbors_backward(const SoftNeighbors<T>& problem, const T* grad_mean, T* grad_z,
                             int n_threads);

// The vector kernels take this many rows, from `first`. `scratch` holds 2 * dims values for each.
constexpr int kSoftRows = 32;

template <Isa, class T>
void soft_rows_forward(const SoftNeighbors<T>& problem, int64_t first, T* scratch);

// `scale` is -beta grad_mean / total.
template <Isa, class T>
void soft_rows_backward(const SoftNeighbors<T>& problem, const T* scale, int64_t first, T* scratch,
                        T* grad_z);

}  // namespace ranksieve
