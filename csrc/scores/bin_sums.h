// Sums over columns whose values are bins of a byte each, as the sieve's rough scores need.
#pragma once

#include <cstdint>

namespace ranksieve {

constexpr int kBins = 256, kChannels = 4;

// Columns of `n` bins each, end to end.
struct Binned {
  const uint8_t* bins;
  int64_t count, n;
};

// For each column, function and channel, the sum over rows of the function at the row's bin times
// the channel's value. `values` is [row][channel], and no channel's magnitudes add up to 2^31, so
// the bins' own sums are exact. `functions` is [bin][function], and `out` is
// [column][function][channel].
void sum_by_bin(Binned columns, const int32_t* values, const double* functions, int n_functions,
                int n_threads, double* out);

// The last step of that, for one column: from its `sums`, [bin][channel], to [function][channel].
void weigh_bins(const int32_t* sums, const double* functions, int n_functions, double* out);

// For each two columns in `pairs`, the z of the four products of their two functions against
// `values`, by each one's own sandwich variance. `functions` is [column][bin][2].
void score_products(Binned columns, const float* functions, const float* values,
                    const int64_t* pairs, int64_t n_pairs, int n_threads, double* out);

}  // namespace ranksieve
