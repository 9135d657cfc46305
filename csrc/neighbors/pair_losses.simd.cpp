#include "neighbors/pair_losses.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

using Ints = Vec<int32_t>;

// A chunk's sums fit 32 bits, and its rows stay in cache from one vector of lanes to the next.
template <bool HasNominal, bool IsSingle>
void add_chunk(const ChannelRanks& y, const Fan& fan, int32_t width, double scale, double* losses) {
  const int64_t stride = y.stride, step = fan.step;
  for (int32_t lane = 0; lane < stride; lane += kWidth<int32_t>) {
    const int32_t* const ranks = y.ranks + lane;
    const Ints caps = load(y.caps + lane), is_nominal = caps == 1;
    Ints sum{};
    for (int64_t i = 0; i < fan.n_rows; ++i) {
      const Ints own = load(ranks + fan.rows[i] * stride);
      const int32_t* const others = fan.others + i * fan.width * step;
      for (int64_t s = 0; s < (IsSingle ? 1 : width); ++s) {
        const Ints excess = own - load(ranks + others[s * step] * stride);
        sum += HasNominal ? lesser(greater(excess, -excess & is_nominal), caps)
                          : greater(excess, Ints{});
      }
    }
    typedef double Wide __attribute__((vector_size(2 * kVectorBytes)));
    Wide total;
    __builtin_memcpy(&total, losses + lane, sizeof total);
    total += scale * __builtin_convertvector(sum, Wide);
    __builtin_memcpy(losses + lane, &total, sizeof total);
  }
}

}  // namespace

template <>
void add_pair_losses<kIsa>(const ChannelRanks& y, const Fan& fan, double scale, double* losses) {
  const auto add = fan.width == 1 ? (y.has_nominal ? add_chunk<true, true> : add_chunk<false, true>)
                   : y.has_nominal ? add_chunk<true, false>
                                   : add_chunk<false, false>;
  constexpr int32_t kMostPairs = 512;
  if (const int64_t n_pairs = int64_t{fan.n_rows} * fan.width;
      n_pairs <= kMostPairs && n_pairs * y.n <= INT32_MAX) {
    return add(y, fan, fan.width, scale, losses);
  }
  const int32_t chunk = lesser(INT32_MAX / y.n, kMostPairs);
  const int32_t rows_at_once = greater(chunk / fan.width, 1);
  for (int64_t i = 0; i < fan.n_rows; i += rows_at_once) {
    for (int64_t s = 0; s < fan.width; s += chunk) {
      Fan part = fan;
      part.rows += i, part.others += (i * fan.width + s) * fan.step;
      part.n_rows = lesser<int64_t>(rows_at_once, fan.n_rows - i);
      add(y, part, lesser<int64_t>(chunk, fan.width - s), scale, losses);
    }
  }
}

template <>
void add_table_rows<kIsa>(const double* table, int32_t stride, const int32_t* rows,
                          const int32_t* counts, int32_t n_rows, double scale, double* sums) {
  constexpr int kVectors = kChannelLanes / kWidth<double>;
  for (int32_t lane = 0; lane < stride; lane += kChannelLanes) {
    Vec<double> totals[kVectors] = {};
    for (int32_t i = 0; i < n_rows; ++i) {
      const double* const row = table + int64_t{rows[i]} * stride + lane;
      const double count = counts ? counts[i] : 1;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) totals[v] += count * load(row + v * kWidth<double>);
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      double* const out = sums + lane + v * kWidth<double>;
      store(out, load(out) + scale * totals[v]);
    }
  }
}

}  // namespace ranksieve
