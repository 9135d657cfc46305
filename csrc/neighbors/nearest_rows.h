#pragma once

#include "neighbors/space.h"

namespace ranksieve {

// Each row's k nearest other rows, nearest first. Those that tie with the nearest one left come in
// the order of their indices.
void nearest_rows(const Points& points, int32_t k, int n_threads, int64_t* out);

}  // namespace ranksieve
