#include "cuda/warps.cuh"

namespace ranksieve::gpu {
namespace {

// A warp takes a sum.
RANKSIEVE_KERNEL add_parts(const double* parts, int64_t count, int64_t n_parts, double* out) {
  const int64_t index = global_warp();
  if (index >= count) return;
  double sum = 0;
  for (int64_t part = lane(); part < n_parts; part += kWarp) sum += parts[index * n_parts + part];
  sum = warp_sum(sum);
  if (lane() == 0) out[index] = sum;
}

}  // namespace

void sum_parts(const Stream& stream, const double* parts, int64_t count, int64_t n_parts,
               double* out) {
  launch(stream, add_parts, groups_of(kWarps, count), parts, count, n_parts, out);
}

}  // namespace ranksieve::gpu
