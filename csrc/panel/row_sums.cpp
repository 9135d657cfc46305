#include "panel/row_sums.h"

#include <algorithm>
#include <stdexcept>

namespace ranksieve {

void sum_rows(const CompressedRows& matrix, const float* weights, double* sums) {
  std::fill_n(sums, matrix.n_columns, 0.0);
  const auto [starts, columns, values, n_rows, n_columns] = matrix;
  for (int64_t row = 0; row < n_rows; ++row) {
    const double weight = weights[row];
    if (weight == 0) continue;
#pragma GCC unroll 4
    for (int64_t at = starts[row]; at < starts[row + 1]; ++at) {
      const uint32_t column = columns[at];
      if (column >= n_columns) throw std::invalid_argument("a column is out of range");
      sums[column] += weight * values[at];
    }
  }
}

}  // namespace ranksieve
