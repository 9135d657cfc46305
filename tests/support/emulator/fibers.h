// Runs a block's threads as fibers, in turn. Each goes on until it must meet its warp or its block.
// Only barriers order memory for TSan: as on a GPU, shuffles and votes don't.
#pragma once

#include <cstdint>

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx;

namespace emulator {

constexpr unsigned kLanes = 32, kMostThreads = 256;

struct Site {
  const char* file;
  int line;
};

void run_blocks(unsigned n_blocks, unsigned n_threads, void (*kernel)(void*), void* arguments);

// Each of these ends the program unless the whole warp, or block, reaches the same site.
// REMOVE_BARRIER=file:line leaves a barrier out, to show that the tests would notice.
void block_barrier(Site site);
void warp_barrier(Site site);
uint64_t shuffle(Site site, uint64_t value, int from);
unsigned ballot(Site site, bool vote);

}  // namespace emulator
