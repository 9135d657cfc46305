#include "bindings/bindings.h"
#include "scores/bin_sums.h"

namespace ranksieve {
namespace {

Binned binned(const Array<uint8_t>& bins) {
  require(bins.ndim() == 2, "bins must have a row for each column");
  return {bins.data(), bins.shape(0), bins.shape(1)};
}

}  // namespace

void bind_bins(py::module_& module) {
  module.def(
      "sum_by_bin",
      [](Array<uint8_t> bins, Array<int32_t> values, Array<double> functions, int n_threads,
         Array<double> out) {
        const Binned columns = binned(bins);
        require(values.size() == columns.n * kChannels, "four values for each row");
        require(functions.ndim() == 2 && functions.shape(0) == kBins, "functions of 256 bins");
        const int count = functions.shape(1);
        double* const sums = output(out, columns.count * count * kChannels);
        py::gil_scoped_release released;
        sum_by_bin(columns, values.data(), functions.data(), count, checked_threads(n_threads),
                   sums);
      },
      "bins"_a, "values"_a, "functions"_a, "n_threads"_a, "out"_a.noconvert());
  module.def(
      "weigh_bins",
      [](Array<int32_t> sums, Array<double> functions, Array<double> out) {
        require(sums.ndim() == 3 && sums.shape(1) == kBins && sums.shape(2) == kChannels,
                "four sums for each of 256 bins");
        require(functions.ndim() == 2 && functions.shape(0) == kBins, "functions of 256 bins");
        const int count = functions.shape(1);
        double* const weighed = output(out, sums.shape(0) * count * kChannels);
        for (int64_t k = 0; k < sums.shape(0); ++k)
          weigh_bins(sums.data(k), functions.data(), count, weighed + k * count * kChannels);
      },
      "sums"_a, "functions"_a, "out"_a.noconvert());
  module.def(
      "score_products",
      [](Array<uint8_t> bins, Array<float> functions, Array<float> values, Array<int64_t> pairs,
         int n_threads, Array<double> out) {
        const Binned columns = binned(bins);
        require(values.size() == columns.n, "a value for each row");
        require(functions.size() == columns.count * kBins * 2, "two functions for each column");
        const auto is_known = [&](int64_t k) { return k >= 0 && k < columns.count; };
        require(std::all_of(pairs.data(), pairs.data() + pairs.size(), is_known), "no such column");
        double* const z = output(out, pairs.size() / 2 * 4);
        py::gil_scoped_release released;
        score_products(columns, functions.data(), values.data(), pairs.data(), pairs.size() / 2,
                       checked_threads(n_threads), z);
      },
      "bins"_a, "functions"_a, "values"_a, "pairs"_a, "n_threads"_a, "out"_a.noconvert());
}

}  // namespace ranksieve
