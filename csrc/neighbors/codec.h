// Whole-matrix results of one neighbour search.
#pragma once

#include "neighbors/space.h"
#include "rank/response.h"

namespace ranksieve {

// The unconditional coefficient T(y, points).
double codec(const Points& points, const Response& y, Ties ties, uint64_t seed, int n_threads);

// Each row's nearest other row, the lowest index among ties.
void nearest_neighbors(const Points& points, int n_threads, int64_t* out);

}  // namespace ranksieve
