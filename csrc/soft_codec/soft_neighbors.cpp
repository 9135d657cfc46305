#include "soft_codec/soft_neighbors.h"

#include "core/aligned.h"
#include "core/parallel.h"

namespace ranksieve {
namespace {

// Calls `rows(index, first, scratch)` for each tile of rows of each problem.
template <class T, class Rows>
void for_each_row_tile(const SoftNeighbors<T>& batch, int64_t count, int n_threads, Rows rows) {
  constexpr int64_t kTermsPerSortedValue = 256;
  const int64_t work = count * batch.n * batch.n / kTermsPerSortedValue * (batch.dims + 16);
  const int64_t n_tiles = (batch.n + kSoftRows - 1) / kSoftRows;
  parallel_chunks(count * n_tiles, 1, threads_for(work, n_threads), [&] {
    return [&, scratch = AlignedBuffer<T>()](int64_t tile, int64_t) mutable {
      rows(tile / n_tiles, tile % n_tiles * kSoftRows, scratch.reserve(2 * kSoftRows * batch.dims));
    };
  });
}

}  // namespace

template <class T>
void soft_neighbors_forward(const SoftNeighbors<T>& batch, int64_t count, int n_threads) {
  const auto kernel = RANKSIEVE_DISPATCH(soft_rows_forward, T);
  for_each_row_tile(batch, count, n_threads, [&](int64_t index, int64_t first, T* scratch) {
    kernel(batch.problem(index), first, scratch);
  });
}

template <class T>
void soft_neighbors_backward(const SoftNeighbors<T>& batch, int64_t count, const T* scale,
                             T* grad_z, int n_threads) {
  const auto kernel = RANKSIEVE_DISPATCH(soft_rows_backward, T);
  for_each_row_tile(batch, count, n_threads, [&](int64_t index, int64_t first, T* scratch) {
    kernel(batch.problem(index), scale + index * batch.n, first, scratch,
           grad_z + index * batch.n * batch.dims);
  });
}

template void soft_neighbors_forward(const SoftNeighbors<float>&, int64_t, int);
template void soft_neighbors_forward(const SoftNeighbors<double>&, int64_t, int);
template void soft_neighbors_backward(const SoftNeighbors<float>&, int64_t, const float*, float*,
                                      int);
template void soft_neighbors_backward(const SoftNeighbors<double>&, int64_t, const double*, double*,
                                      int);

}  // namespace ranksieve
