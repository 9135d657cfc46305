#include "columns/moments.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

// The same number of partial sums on every instruction set, so all give the same bits.
constexpr int kPartials = 16;
constexpr int kVectors = kPartials / kWidth<double>;

template <class Term>
double sum_of(const double* values, int32_t n, Term term) {
  Vec<double> partials[kVectors] = {};
  int32_t i = 0;
  for (; i <= n - kPartials; i += kPartials) {
    for (int v = 0; v < kVectors; ++v) partials[v] += term(load(values + i + v * kWidth<double>));
  }
  double rest = 0, sums[kPartials];
  for (; i < n; ++i) rest += term(values[i]);
  __builtin_memcpy(sums, partials, sizeof sums);
#pragma GCC unroll 4
  for (int half = kPartials / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) sums[k] += sums[k + half];
  }
  return sums[0] + rest;
}

}  // namespace

template <>
Extent column_extent<kIsa>(const double* values, int32_t n) {
  Extent extent{__builtin_inf(), -__builtin_inf(), 0};
  auto low = splat(extent.low), high = splat(extent.high);
  Vec<int64_t> missing{};
  int32_t i = 0;
  for (; i <= n - kWidth<double>; i += kWidth<double>) {
    const auto value = load(values + i);
    low = lesser(value, low);
    high = greater(value, high);
    missing -= value != value;
  }
  for (int lane = 0; lane < kWidth<double>; ++lane) {
    extent.low = lesser(low[lane], extent.low);
    extent.high = greater(high[lane], extent.high);
    extent.n_missing += static_cast<int32_t>(missing[lane]);
  }
  for (; i < n; ++i) {
    extent.low = lesser(values[i], extent.low);
    extent.high = greater(values[i], extent.high);
    extent.n_missing += values[i] != values[i];
  }
  return extent;
}

template <>
Moments column_moments<kIsa>(const double* values, int32_t n, double low, double high) {
  // Working on [0, 1] avoids overflow, and cancellation far from the origin.
  const double range = high - low, shrink = 1 / range;
  const double mean = sum_of(values, n, [&](auto value) { return (value - low) * shrink; }) / n;
  const double squares = sum_of(values, n, [&](auto value) {
    const auto centred = (value - low) * shrink - mean;
    return centred * centred;
  });
  return {low + mean * range, __builtin_sqrt(squares / (n - 1)) * range};
}

}  // namespace ranksieve
