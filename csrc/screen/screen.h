// FOCI's screen: a permutation test of every column, from sums by cell and bin.
#pragma once

#include <span>

#include "screen/cell_sums.h"

namespace ranksieve {

// Writes the values of `y`, from `scores`, which are [position][score]. Version 0 is as given.
// Each other is shuffled within the blocks, in a way that depends on the seed and its number alone.
void permute_scores(const int16_t* scores, std::span<const int32_t> block_starts, uint64_t seed,
                    const ScoreSlices& y, int n_threads, int16_t* out);

void sum_by_cell(const ScoreSlices& y, const CellTree& tree, DenseBins columns, int64_t n_columns,
                 int n_threads, ChiSquares out);
void sum_by_cell(const ScoreSlices& y, const CellTree& tree, SparseBins columns, int64_t n_columns,
                 int n_threads, ChiSquares out);

struct ScoreShape {
  double df;           // of the scores together
  double largest_row;  // the most that one row's squared scores add up to
  double total;        // of all the rows' squared scores, which no chi-square exceeds
};

// Writes `deviates`, [column][version]: the largest standardised chi-square of any resolution.
// `excesses` has, at the observed version's best resolution, its chi-square less the others' mean.
// Both are NaN for a column of one bin.
void standardize(ChiSquares chi, int64_t n_columns, int32_t n_resolutions, int32_t n_versions,
                 ScoreShape shape, int n_threads, float* deviates, double* excesses);

}  // namespace ranksieve
