// Rows of a large tab-separated table, which Python would take longer to write than to compute.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ranksieve {

// `number` has seven significant digits. `logarithm` writes the number whose natural logarithm is
// given, however small it is. NaN is written as #NA.
enum class Notation { number, integer, logarithm };

struct TableColumn {
  const double* numbers = nullptr;
  Notation notation = Notation::number;
  // Or else texts in Arrow's layout: a row's runs from its entry of `ends` to the next.
  const char* text = nullptr;
  const int64_t* ends = nullptr;
};

// The text, in pieces.
std::vector<std::string> format_rows(std::span<const TableColumn> columns, int64_t n_rows,
                                     int n_threads);

}  // namespace ranksieve
