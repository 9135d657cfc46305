#include "bindings/bindings.h"
#include "genotypes/encoding.h"

namespace ranksieve {

// The arrays have a variant to a row.
void bind_genotypes(py::module_& module) {
  module.def("counts_as_genotype", &counts_as_genotype, "low"_a, "high"_a, "is_placed"_a);
  module.def(
      "pack_calls",
      [](Array<int8_t> calls, Array<uint8_t> out) {
        require(calls.ndim() == 2, "calls must be a matrix");
        const int64_t p = calls.shape(0), n = calls.shape(1), n_bytes = (n + 3) / 4;
        const auto* const from = reinterpret_cast<const uint8_t*>(calls.data());
        uint8_t* const packed = output(out, p * n_bytes);
        py::gil_scoped_release released;
        for (int64_t j = 0; j < p; ++j) {
          RANKSIEVE_DISPATCH(pack_calls)(from + j * n, n, packed + j * n_bytes);
        }
      },
      "calls"_a, "out"_a.noconvert());
  module.def(
      "round_dosages",
      [](Array<float> dosages, int steps, Array<uint16_t> out) {
        require(dosages.ndim() == 2, "dosages must be a matrix");
        require(steps > 0 && 2 * steps < kMissingDosage, "from 1 to 32767 steps");
        const int64_t p = dosages.shape(0), n = dosages.shape(1);
        const float* const from = dosages.data();
        uint16_t* const rounded = output(out, p * n);
        py::gil_scoped_release released;
        int64_t j = 0;
        while (j < p && RANKSIEVE_DISPATCH(round_dosages)(from + j * n, n, steps, rounded + j * n))
          ++j;
        return j;
      },
      "dosages"_a, "steps"_a, "out"_a.noconvert());
}

}  // namespace ranksieve
