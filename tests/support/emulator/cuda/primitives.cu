// Stands in for csrc/cuda/primitives.cu.
#include <algorithm>
#include <numeric>

#include "cuda/primitives.h"

namespace ranksieve::gpu {

void sort_pairs(const Stream&, KeyedPlaces& pairs, KeyedPlaces& spare, int32_t count, int n_bits) {
  for (int bit = 0; bit < n_bits; bit += 8) {
    const auto digit = [&](int32_t i) {
      return pairs.keys[i] >> bit & ((1u << std::min(n_bits - bit, 8)) - 1);
    };
    int32_t starts[257] = {};
    for (int32_t i = 0; i < count; ++i) ++starts[digit(i) + 1];
    std::partial_sum(starts, starts + 257, starts);
    for (int32_t i = 0; i < count; ++i) {
      const int32_t to = starts[digit(i)]++;
      spare.keys[to] = pairs.keys[i], spare.places[to] = pairs.places[i];
    }
    std::swap(pairs, spare);
  }
}

void running_sums(const Stream&, int32_t* values, int32_t count) {
  std::partial_sum(values, values + count, values);
}

void running_maxima(const Stream&, int32_t* values, int32_t count) {
  std::partial_sum(values, values + count, values, std::ranges::max);
}

}  // namespace ranksieve::gpu
