#include "bindings/bindings.h"
#include "reporting/rows.h"

namespace ranksieve {
namespace {

using Numbers = std::pair<Array<double>, Notation>;

// A column is a pair of numbers and their notation, or its cells as bytes, each ended by a zero.
py::bytes bound_format_rows(const std::vector<std::variant<py::bytes, Numbers>>& given,
                            int64_t n_rows, int n_threads) {
  std::vector<TableColumn> columns(given.size());
  for (size_t c = 0; c < given.size(); ++c) {
    if (const auto* numbers = std::get_if<Numbers>(&given[c])) {
      require(numbers->first.size() == n_rows, "a column has the wrong length");
      columns[c].numbers = numbers->first.data(), columns[c].notation = numbers->second;
      continue;
    }
    auto rest = static_cast<std::string_view>(std::get<py::bytes>(given[c]));
    for (size_t end; (end = rest.find('\0')) != rest.npos; rest.remove_prefix(end + 1)) {
      columns[c].texts.push_back(rest.substr(0, end));
    }
    require(std::ssize(columns[c].texts) == n_rows, "a column has the wrong length");
  }
  std::string text;
  {
    py::gil_scoped_release released;
    text = format_rows(columns, n_rows, checked_threads(n_threads));
  }
  return text;
}

}  // namespace

void bind_reporting(py::module_& module) {
  py::enum_<Notation>(module, "Notation")
      .value("number", Notation::number)
      .value("integer", Notation::integer)
      .value("logarithm", Notation::logarithm);
  module.def("format_rows", &bound_format_rows, "columns"_a, "n_rows"_a, "n_threads"_a);
}

}  // namespace ranksieve
