// Rows of a large tab-separated table, which Python would take longer to write than to compute.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ranksieve {

// `number` has seven significant digits. `logarithm` writes the number whose natural logarithm is
// given, however small it is. NaN is written as #NA.
enum class Notation { number, integer, logarithm };

struct TableColumn {
  std::vector<std::string_view> texts;  // used if `numbers` is null
  const double* numbers = nullptr;
  Notation notation = Notation::number;
};

std::string format_rows(std::span<const TableColumn> columns, int64_t n_rows, int n_threads);

}  // namespace ranksieve
