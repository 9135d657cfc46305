// The first step for a column without near ties: each row takes the nearer of the two beside it.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

// Sets `sides[i]` to -1 or 1 for each of n sorted values. False if some value may have more than
// one nearest neighbour. Gaps up to `least_gap` count as ties.
template <Isa>
bool nearer_sides(const double* sorted, int32_t n, double least_gap, int32_t* sides);

}  // namespace ranksieve
