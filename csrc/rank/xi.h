#pragma once

#include "columns/loader.h"
#include "rank/response.h"

namespace ranksieve {

// What a column's ties mean for xi's distribution under independence. Without ties, all but
// `log_orders` are NaN.
struct XiShape {
  // Of W, the weights of the pairs of rows: the traces of W^2 and W^3, and its elements' cubes.
  double square_trace, cube_trace, sum_of_cubes;
  // The sizes of the first and last runs of equal x, whose rows have fewer neighbours.
  double first_run, last_run;
  // The log of how many distinct orders of y leave each run of equal x the values that it has.
  double log_orders;
};

// Chatterjee's xi of each column with the response; NaN for an empty or infinite column.
// For nominal y, the steps |R_a - R_b| / 2 become [y_a != y_b], which changes nothing for two
// classes. `shapes` may be null.
void xi_columns(const Block& block, const Response& y, Ties ties, uint64_t seed, int n_threads,
                double* out, XiShape* shapes, ColumnReport report);

}  // namespace ranksieve
