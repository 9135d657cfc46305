// A sorting network over short keys, with a vector lane to each column. It has no branch or scatter
// that depends on the data, so on short columns it is several times faster than a radix sort.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

constexpr int kNetworkLanes = 16;

struct NetworkColumn {
  const double* values;  // readable up to the next multiple of kNetworkLanes rows
  double low, scale;     // (value - low) * scale lies in [0, kNetworkKeys >> index_bits)
  int32_t* keys;         // out: the scaled value above the row's index, rising
};

// Keys are compared as floats, which takes twice as many ports. This many fit the normal ones.
constexpr int32_t kNetworkKeys = 0x7e000000;

// Columns have n <= 2^index_bits rows, where index_bits >= 4. `columns` is padded to kNetworkLanes
// entries, and `scratch` holds kNetworkLanes << index_bits values.
template <Isa>
void sort_by_network(const NetworkColumn* columns, int n_columns, int32_t n, int index_bits,
                     float* scratch);

}  // namespace ranksieve
