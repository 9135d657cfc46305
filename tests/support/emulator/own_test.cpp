// Kernels that test the emulator itself: one that must pass, and two with faults that it must name.
#include <cassert>

#include "cuda/warps.cuh"

using namespace ranksieve::gpu;

RANKSIEVE_KERNEL exchanges() {
  assert(__shfl_sync(kAllLanes, thread() + 0.5, 31 - lane()) == (thread() ^ 31) + 0.5);
  assert(__shfl_xor_sync(kAllLanes, thread(), 4) == (thread() ^ 4));
  assert(__ballot_sync(kAllLanes, lane() == warp() || lane() == 31) == (1u << warp() | 1u << 31));
}

RANKSIEVE_KERNEL diverges() {
  if (lane() != 5) warp_sum(1);
}

// Only a barrier orders memory.
RANKSIEVE_KERNEL trusts_a_shuffle() {
  __shared__ int values[kThreads];
  values[thread()] = warp_sum(1);
  warp_sum(1);
  assert(values[thread() ^ 1] == kWarp);
}

int main(int, char** arguments) {
  const std::string name = arguments[1];
  launch({}, name == "exchanges" ? exchanges : name == "diverges" ? diverges : trusts_a_shuffle, 2);
}
