#include "sensitivity/column_sums.h"

#include "core/parallel.h"

namespace ranksieve {

template <class T>
void column_sums(const T* values, int64_t n, int64_t p, int n_threads, double* out) {
  // Threads share out columns, so each sum has one order. A chunk's sums fit the first-level cache.
  constexpr int64_t kColumns = 512, kRowsBetweenPolls = 1 << 14, kValuesPerSortedValue = 32;
  const auto add = RANKSIEVE_DISPATCH(add_column_sums, T);
  std::fill_n(out, 3 * p, 0.0);
  parallel_chunks(p, kColumns, threads_for(n * p / kValuesPerSortedValue, n_threads), [&] {
    return [&](int64_t begin, int64_t end) {
      for (int64_t row = 0; row < n; row += kRowsBetweenPolls) {
        poll_interrupt();
        add(values + row * p + begin, std::min(kRowsBetweenPolls, n - row), end - begin, p,
            out + begin);
      }
    };
  });
}

template void column_sums(const float*, int64_t, int64_t, int, double*);
template void column_sums(const double*, int64_t, int64_t, int, double*);

}  // namespace ranksieve
