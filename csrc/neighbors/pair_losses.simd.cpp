#include "neighbors/pair_losses.h"

#include "core/simd.h"

namespace ranksieve {

template <>
void add_pair_losses<kIsa>(const PermutedRanks& y, int32_t row, int32_t row_step,
                           const int32_t* others, int32_t count, double scale, double* losses) {
  using Ints = Vec<int32_t>;
  // A chunk's sums fit 32 bits, and its rows stay in cache from one vector of lanes to the next.
  const int32_t chunk = lesser(INT32_MAX / y.n, 512);
  const int64_t stride = y.stride;
  for (int32_t begin = 0; begin < count; begin += chunk) {
    const int32_t end = begin + lesser(chunk, count - begin);
    for (int32_t lane = 0; lane < y.stride; lane += kWidth<int32_t>) {
      Ints sum{};
      for (int32_t i = begin; i < end; ++i) {
        const Ints excess = load(y.ranks + (row + i * row_step) * stride + lane) -
                            load(y.ranks + others[i] * stride + lane);
        sum += y.nominal ? -(excess != 0) : greater(excess, Ints{});
      }
      int32_t sums[kWidth<int32_t>];
      store(sums, sum);
      for (int k = 0; k < kWidth<int32_t>; ++k) losses[lane + k] += scale * sums[k];
    }
  }
}

}  // namespace ranksieve
