// The losses of pairs of rows under many permutations of y at once, a vector lane to each.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

constexpr int kPermutationLanes = 16;

struct PermutedRanks {
  const int32_t* ranks;  // a row's rank under each permutation, `stride` to a row
  int32_t n, stride;     // the stride is a multiple of kPermutationLanes
  bool nominal;
};

// Adds to each of `losses` `scale` times the loss of the pairs (row + i * row_step, others[i]).
template <Isa>
void add_pair_losses(const PermutedRanks& y, int32_t row, int32_t row_step, const int32_t* others,
                     int32_t count, double scale, double* losses);

}  // namespace ranksieve
