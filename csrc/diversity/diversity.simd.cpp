#include "diversity/diversity.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

// The same number of partial sums on every instruction set, so all give the same bits.
template <class T, class Term>
double sum_of(const T* x, int64_t count, Term term) {
  constexpr int kPartials = 32, kVectors = kPartials / kWidth<double>;
  // Unrolled early, or GCC keeps the sums in memory.
  Vec<double> sums[kVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) sums[v] = Vec<double>{};
  int64_t i = 0;
  for (; i + kPartials <= count; i += kPartials) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) sums[v] += term(load_doubles(x + i + v * kWidth<double>));
  }
  double partials[kPartials];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) store(partials + v * kWidth<double>, sums[v]);
  for (int k = 0; i + k < count; ++k) partials[k] += term(static_cast<double>(x[i + k]));
#pragma GCC unroll 5
  for (int half = kPartials / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) partials[k] += partials[k + half];
  }
  return partials[0];
}

template <class T>
double mean_of(const T* x, int64_t count) {
  return sum_of(x, count, [](auto value) { return value; }) / static_cast<double>(count);
}

}  // namespace

template <Isa, class T>
void diversity_rows(const T* x, int64_t n, int64_t dims, T* out) {
  for (int64_t row = 0; row < n; ++row, x += dims) {
    const double mean = mean_of(x, dims);
    const double squares =
        sum_of(x, dims, [=](auto value) { return (value - mean) * (value - mean); });
    out[row] = static_cast<T>(2 * static_cast<double>(dims) * squares);
  }
}

template <Isa, class T>
void diversity_gradient_rows(const T* x, const T* grad, int64_t n, int64_t dims, T* out) {
  for (int64_t row = 0; row < n; ++row, x += dims, out += dims) {
    // The mean in two parts keeps float64's accuracy in float32 arithmetic.
    const double mean = mean_of(x, dims);
    const T high = static_cast<T>(mean), low = static_cast<T>(mean - high);
    const T scale = 4 * static_cast<T>(dims) * grad[row];
    for (int64_t i = 0; i < dims; ++i) out[i] = (x[i] - high - low) * scale;
  }
}

template void diversity_rows<kIsa>(const float*, int64_t, int64_t, float*);
template void diversity_rows<kIsa>(const double*, int64_t, int64_t, double*);
template void diversity_gradient_rows<kIsa>(const float*, const float*, int64_t, int64_t, float*);
template void diversity_gradient_rows<kIsa>(const double*, const double*, int64_t, int64_t,
                                            double*);

}  // namespace ranksieve
