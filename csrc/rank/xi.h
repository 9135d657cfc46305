#pragma once

#include "columns/loader.h"
#include "rank/response.h"

namespace ranksieve {

// Chatterjee's xi of each column with the response; NaN for an empty or infinite column.
// For nominal y, the steps |R_a - R_b| / 2 become [y_a != y_b], which changes nothing for two
// classes. `traces`, if not null, gets two numbers for each column, which set xi's null law given
// its ties: the traces of the square and the cube of its centred weights. They are NaN without
// ties.
void xi_columns(const Block& block, const Response& response, Ties ties, uint64_t seed,
                int n_threads, double* out, double* traces, ColumnReport report);

}  // namespace ranksieve
