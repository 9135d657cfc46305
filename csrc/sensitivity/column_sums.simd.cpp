#include "sensitivity/column_sums.h"

#include "core/simd.h"

namespace ranksieve {

template <Isa, class T>
void add_column_sums(const T* values, int64_t n, int64_t width, int64_t stride, double* out) {
  double* __restrict signed_sum = out;
  double* __restrict absolute_sum = out + stride;
  double* __restrict squared_sum = out + 2 * stride;
  for (int64_t row = 0; row < n; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const double value = values[row * stride + column];
      signed_sum[column] += value;
      absolute_sum[column] += __builtin_fabs(value);
      squared_sum[column] += value * value;
    }
  }
}

template void add_column_sums<kIsa>(const float*, int64_t, int64_t, int64_t, double*);
template void add_column_sums<kIsa>(const double*, int64_t, int64_t, int64_t, double*);

}  // namespace ranksieve
