// Vector kernels over one column of doubles.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

struct Extent {
  double low, high;  // of the values that are not NaN
  int32_t n_missing;
};

struct Moments {
  double mean, deviation;
};

template <Isa>
Extent column_extent(const double* values, int32_t n);

// For a complete column with low < high.
template <Isa>
Moments column_moments(const double* values, int32_t n, double low, double high);

}  // namespace ranksieve
