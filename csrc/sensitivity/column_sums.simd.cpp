#include "sensitivity/column_sums.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

// Several rows at a time spare loads and stores of the sums, and keep the order of their terms.
template <int Rows, class T>
void add_rows(const T* values, int64_t width, int64_t stride, double* __restrict signed_sums,
              double* __restrict absolute_sums, double* __restrict squared_sums) {
  for (int64_t column = 0; column < width; ++column) {
    double plain = signed_sums[column], absolute = absolute_sums[column],
           squared = squared_sums[column];
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const double value = values[row * stride + column];
      plain += value;
      absolute += __builtin_fabs(value);
      squared += value * value;
    }
    signed_sums[column] = plain;
    absolute_sums[column] = absolute;
    squared_sums[column] = squared;
  }
}

}  // namespace

template <Isa, class T>
void add_column_sums(const T* values, int64_t n, int64_t width, int64_t stride, double* out) {
  constexpr int kRows = 8;
  int64_t row = 0;
  for (; row + kRows <= n; row += kRows) {
    add_rows<kRows>(values + row * stride, width, stride, out, out + stride, out + 2 * stride);
  }
  for (; row < n; ++row) {
    add_rows<1>(values + row * stride, width, stride, out, out + stride, out + 2 * stride);
  }
}

template void add_column_sums<kIsa>(const float*, int64_t, int64_t, int64_t, double*);
template void add_column_sums<kIsa>(const double*, int64_t, int64_t, int64_t, double*);

}  // namespace ranksieve
