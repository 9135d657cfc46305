// The CUDA twin of column_sums.simd.cpp.
#include <algorithm>

#include "cuda/elements.cuh"
#include "cuda/kernels.h"

namespace ranksieve::gpu {
namespace {

// Enough to fill a large GPU, and few enough that the parts are small beside the input.
constexpr int64_t kBlocksWanted = 1024, kLeastRowsEach = 16;

// A block takes a strip of columns, `across` threads wide, and one of `n_parts` shares of the rows.
struct Strips {
  int64_t n, p;
  int across;
  int64_t count, n_parts;
};

// `parts` is (3, p, n_parts).
template <class T, int kSize>
RANKSIEVE_KERNEL strip_sums(const T* values, Strips strips, double* parts) {
  const int64_t p = strips.p, part = blockIdx.x / strips.count, down = kThreads / strips.across;
  const int64_t column =
      (blockIdx.x % strips.count * strips.across + thread() % strips.across) * kSize;
  const int64_t row = column < p ? part * down + thread() / strips.across : strips.n;
  double sums[3][kSize] = {};
  for_packs<Pack<T, kSize>>(values, row * p + column, strips.n * p, strips.n_parts * down * p,
                            [&](int64_t, Pack<T, kSize> pack) {
                              RANKSIEVE_UNROLL
                              for (int i = 0; i < kSize; ++i) {
                                const double value = converted<double>(pack.values[i]);
                                sums[0][i] += value;
                                sums[1][i] += fabs(value);
                                sums[2][i] = fma(value, value, sums[2][i]);
                              }
                            });
  RANKSIEVE_UNROLL
  for (int i = 0; i < 3 * kSize; ++i) {
    const double sum = block_sum(sums[i / kSize][i % kSize], strips.across);
    if (thread() < strips.across && column < p)
      parts[(i / kSize * p + column + i % kSize) * strips.n_parts + part] = sum;
  }
}

template <class T, int kSize>
void sum_strips(const Stream& stream, const T* values, int64_t n, int64_t p, double* out) {
  const int across = width_for(p / kSize, kWarp);
  const int64_t count = groups_of(across, p / kSize), down = kThreads / across;
  const int64_t n_parts =
      std::max<int64_t>(1, std::min(kBlocksWanted / count, n / (down * kLeastRowsEach)));
  double* const parts = n_parts == 1 ? out : stream.scratch<double>(3 * p * n_parts);
  launch(stream, strip_sums<T, kSize>, count * n_parts, values,
         Strips{n, p, across, count, n_parts}, parts);
  if (n_parts > 1) sum_parts(stream, parts, 3 * p, n_parts, out);
}

}  // namespace

void column_sums(const Stream& stream, AnyTensor values, Tensor<double> out) {
  const int64_t n = values.size(0, 2), p = values.size(1, 2);
  double* const sums = out.data({3, p});
  if (p == 0) return;
  with_float_type(values, [&]<class T>(const T* first) {
    // Otherwise rows start inside a pack.
    if (p % Pack<T>::kSize == 0) return sum_strips<T, Pack<T>::kSize>(stream, first, n, p, sums);
    sum_strips<T, 1>(stream, first, n, p, sums);
  });
}

}  // namespace ranksieve::gpu
