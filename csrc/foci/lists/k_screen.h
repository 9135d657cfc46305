// One row's k nearest neighbours under 16 candidate columns at once, in float32.
#pragma once

#include "foci/lists/screen.h"

namespace ranksieve {

constexpr int kMaxScreenedNeighbors = 31, kMaxKListLength = 1024;

struct KScreened {
  // No row that is among the k nearest, or tied with the k-th, is farther.
  alignas(64) float limits[kScreenLanes];
  uint32_t unclear;     // lanes where another row may tie with the k-th, or beat it
  uint32_t unfinished;  // those of them where an unlisted row may
};

// Writes k vectors of kScreenLanes rows to `neighbors`. Unclear lanes get `row` itself.
template <Isa>
void screen_k(const ScreenTile& tile, int32_t row, const ListEntry* list, int32_t length, int32_t k,
              uint32_t lanes, int32_t* neighbors, KScreened& out);

}  // namespace ranksieve
