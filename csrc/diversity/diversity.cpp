#include "diversity/diversity.h"

#include "core/parallel.h"

namespace ranksieve {
namespace {

template <class Rows>
void for_row_chunks(int64_t n, int64_t dims, int n_threads, Rows rows) {
  constexpr int64_t kValuesPerChunk = 1 << 16, kValuesPerSortedValue = 32;
  parallel_chunks(n, kValuesPerChunk / dims + 1,
                  threads_for(n * dims / kValuesPerSortedValue, n_threads), [&] { return rows; });
}

}  // namespace

template <class T>
void diversity_forward(const T* x, int64_t n, int64_t dims, int n_threads, T* out) {
  const auto kernel = RANKSIEVE_DISPATCH(diversity_rows, T);
  for_row_chunks(n, dims, n_threads, [=](int64_t begin, int64_t end) {
    kernel(x + begin * dims, end - begin, dims, out + begin);
  });
}

template <class T>
void diversity_backward(const T* x, const T* grad, int64_t n, int64_t dims, int n_threads, T* out) {
  const auto kernel = RANKSIEVE_DISPATCH(diversity_gradient_rows, T);
  for_row_chunks(n, dims, n_threads, [=](int64_t begin, int64_t end) {
    kernel(x + begin * dims, grad + begin, end - begin, dims, out + begin * dims);
  });
}

template void diversity_forward(const float*, int64_t, int64_t, int, float*);
template void diversity_forward(const double*, int64_t, int64_t, int, double*);
template void diversity_backward(const float*, const float*, int64_t, int64_t, int, float*);
template void diversity_backward(const double*, const double*, int64_t, int64_t, int, double*);

}  // namespace ranksieve
