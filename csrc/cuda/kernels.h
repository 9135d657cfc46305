// The CUDA kernels' entry points. Each checks its tensors, queues its work and returns at once.
// python/ranksieve/_cuda.pyi gives their shapes.
#pragma once

#include "cuda/tensor.h"
#include "isotonic/pools.h"
#include "rank/pair_value.h"
#include "rank/rank_method.h"

namespace ranksieve::gpu {

void rank(const Stream&, AnyTensor x, RankMethod method, AnyTensor out, Tensor<bool> has_nan);

void project(const Stream&, AnyTensor x, std::optional<Tensor<const bool>> mask,
             std::optional<Tensor<const int64_t>> counts, Projected kind, int64_t k,
             double strength, AnyTensor out, Tensor<int32_t> pools);

void nearest_rows(const Stream&, Tensor<const double> columns, Tensor<const double> weights,
                  Tensor<int64_t> out);

void neighbor_losses(const Stream&, Tensor<const double> base, Tensor<const double> base_weights,
                     Tensor<const double> candidates, Tensor<const double> weights,
                     Tensor<const int32_t> ranks, Tensor<const bool> is_nominal,
                     std::optional<Tensor<const double>> offsets, int64_t k, Tensor<double> out);

void soft_neighbors(const Stream&, AnyTensor z, AnyTensor ranks, double beta, PairValue value,
                    AnyTensor state);

void soft_neighbors_backward(const Stream&, AnyTensor z, AnyTensor ranks, double beta,
                             PairValue value, AnyTensor state, AnyTensor scale, AnyTensor out);

void diversity(const Stream&, AnyTensor x, AnyTensor out);

void diversity_backward(const Stream&, AnyTensor x, AnyTensor grad, AnyTensor out);

void column_sums(const Stream&, AnyTensor values, Tensor<double> out);

// Calls `bind(name, function, argument names...)` for each: in the extension and in the emulator.
template <class Bind>
void bind_kernels(Bind bind) {
  bind("rank", &rank, "x", "method", "out", "has_nan");
  bind("project", &project, "x", "mask", "counts", "kind", "k", "strength", "out", "pools");
  bind("nearest_rows", &nearest_rows, "columns", "weights", "out");
  bind("neighbor_losses", &neighbor_losses, "base", "base_weights", "candidates", "weights",
       "ranks", "is_nominal", "offsets", "k", "out");
  bind("soft_neighbors", &soft_neighbors, "z", "ranks", "beta", "value", "state");
  bind("soft_neighbors_backward", &soft_neighbors_backward, "z", "ranks", "beta", "value", "state",
       "scale", "out");
  bind("diversity", &diversity, "x", "out");
  bind("diversity_backward", &diversity_backward, "x", "grad", "out");
  bind("column_sums", &column_sums, "values", "out");
}

}  // namespace ranksieve::gpu
