#include "soft_codec/soft_neighbors.h"

#include <vector>

#include "core/aligned.h"
#include "core/parallel.h"

namespace ranksieve {
namespace {

template <class T, class Rows>
void for_each_row_tile(const SoftNeighbors<T>& problem, int n_threads, Rows rows) {
  constexpr int64_t kTermsPerSortedValue = 256;
  const int64_t work = problem.n * problem.n / kTermsPerSortedValue * (problem.dims + 16);
  parallel_chunks(problem.n, kSoftRows, threads_for(work, n_threads), [&] {
    return [&, scratch = AlignedBuffer<T>()](int64_t first, int64_t) mutable {
      rows(first, scratch.reserve(2 * kSoftRows * problem.dims));
    };
  });
}

}  // namespace

template <class T>
void soft_neighbors_forward(const SoftNeighbors<T>& problem, int n_threads) {
  const auto kernel = RANKSIEVE_DISPATCH(soft_rows_forward, T);
  for_each_row_tile(problem, n_threads,
                    [&](int64_t first, T* scratch) { kernel(problem, first, scratch); });
}

template <class T>
void soft_neighbors_backward(const SoftNeighbors<T>& problem, const T* grad_mean, T* grad_z,
                             int n_threads) {
  std::vector<T> scale(problem.n);
  for (int64_t i = 0; i < problem.n; ++i)
    scale[i] = -problem.beta * grad_mean[i] / problem.total[i];
  const auto kernel = RANKSIEVE_DISPATCH(soft_rows_backward, T);
  for_each_row_tile(problem, n_threads, [&](int64_t first, T* scratch) {
    kernel(problem, scale.data(), first, scratch, grad_z);
  });
}

template void soft_neighbors_forward(const SoftNeighbors<float>&, int);
template void soft_neighbors_forward(const SoftNeighbors<double>&, int);
template void soft_neighbors_backward(const SoftNeighbors<float>&, const float*, float*, int);
template void soft_neighbors_backward(const SoftNeighbors<double>&, const double*, double*, int);

}  // namespace ranksieve
