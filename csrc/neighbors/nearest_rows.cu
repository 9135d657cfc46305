// The CUDA twin of nearest_rows.cpp.
#include "cuda/kernels.h"
#include "neighbors/contenders.cuh"

namespace ranksieve::gpu {
namespace {

// A warp takes a row. Those that tie with the nearest not yet taken come together, by index.
RANKSIEVE_KERNEL list_nearest(Search s, int64_t* out) {
  __shared__ ContenderList lists[kWarps];
  const int64_t row = global_warp();
  if (row >= s.n) return;
  const Contenders contenders(s, 0, static_cast<int32_t>(row), 1, lists[warp()]);
  double passed = -1;
  for (int32_t taken = 0; taken < s.k;) {
    double least = INFINITY;
    contenders.for_each([&](int32_t, double distance) {
      if (distance > passed) least = fmin(least, distance);
    });
    const double limit = warp_min(least) * kTieFactor;
    contenders.for_each([&](int32_t other, double distance) {
      const bool ties = distance > passed && distance <= limit;
      const unsigned votes = __ballot_sync(kAllLanes, ties);
      const int32_t place = taken + place_among(votes);
      if (ties && place < s.k) out[row * s.k + place] = other;
      taken += __popc(votes);
    });
    passed = limit;
  }
}

}  // namespace

void nearest_rows(const Stream& stream, Tensor<const double> columns, Tensor<const double> weights,
                  Tensor<int64_t> out) {
  const int32_t dims = columns.size(0, 2), n = columns.size(1, 2), k = out.size(1, 2);
  columns.require(dims > 0, "is empty");
  // The last column is the one candidate.
  const Columns base{columns.data({dims, n}), weights.data({dims}), dims - 1};
  Search search{base, {base.exact + int64_t{base.count} * n, base.weights + base.count, 1}, n, k};
  int64_t* const nearest = out.data({n, k});
  screen(stream, search);
  launch(stream, list_nearest, groups_of(kWarps, n), search, nearest);
}

}  // namespace ranksieve::gpu
