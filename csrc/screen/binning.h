// Cuts each column into 16 bins of its mid-ranks, for FOCI's screen. Equal values share a bin.
#pragma once

#include <cstdint>

#include "columns/loader.h"
#include "screen/cell_sums.h"

namespace ranksieve {

// Fills the missing values as a FOCI step does, and writes the arrays of a `DenseBins`.
// A column that is not usable lies all in bin 0.
void bin_columns(const Block& block, Scaling scaling, uint64_t seed, int n_threads, uint8_t* tiles,
                 uint16_t* used, ColumnReport report);

// Writes the arrays of a `SparseBins`, for columns of `n` rows whose stored values are finite.
void bin_sparse_columns(const int64_t* starts, int64_t n_columns, const double* values, int32_t n,
                        int n_threads, uint8_t* bins, uint8_t* zero_bins, uint16_t* used);

}  // namespace ranksieve
