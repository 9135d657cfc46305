#include "reporting/rows.h"

#include <charconv>
#include <cmath>
#include <numbers>

#include "core/parallel.h"

namespace ranksieve {
namespace {

constexpr int kDigits = 7;

void append(std::string& out, double value, Notation notation) {
  char text[64];
  char *end = text, *const limit = text + sizeof text;
  const auto write = [&](auto... arguments) { end = std::to_chars(end, limit, arguments...).ptr; };
  if (!std::isfinite(value)) {
    out += "#NA";
  } else if (notation == Notation::integer && std::abs(value) < 1e18) {
    write(static_cast<int64_t>(value));
  } else if (notation == Notation::logarithm && value < -700) {
    const double digits = value / std::numbers::ln10;
    // The offset keeps a mantissa from being rounded up to 10.
    const double power = std::floor(digits + 3e-8);
    write(std::pow(10, digits - power), std::chars_format::fixed, kDigits - 1);
    *end++ = 'e';
    write(static_cast<int64_t>(std::max(power, -1e18)));
  } else {
    write(notation == Notation::logarithm ? std::exp(value) : value, std::chars_format::general,
          kDigits);
  }
  out.append(text, end);
}

}  // namespace

std::string format_rows(std::span<const TableColumn> columns, int64_t n_rows, int n_threads) {
  constexpr int64_t kRows = 1024;
  std::vector<std::string> parts((n_rows + kRows - 1) / kRows);
  parallel_chunks(n_rows, kRows, n_threads, [&] {
    return [&](int64_t begin, int64_t end) {
      std::string out;
      for (int64_t row = begin; row < end; ++row) {
        for (const TableColumn& column : columns) {
          if (column.numbers) {
            append(out, column.numbers[row], column.notation);
          } else {
            out += column.texts[row];
          }
          out += &column == &columns.back() ? '\n' : '\t';
        }
      }
      parts[begin / kRows] = std::move(out);
    };
  });
  std::string whole;
  for (const std::string& part : parts) whole += part;
  return whole;
}

}  // namespace ranksieve
