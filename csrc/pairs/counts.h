// The pairs' kernel: for each two planes, the sum of the levels of the people who are in both.
//
// One side's columns lie along a vector's bits, a row to a person. A column of the other side lists
// its people, whose rows carry-save adders then count, for all those bits at once. People come from
// the highest level down, so adding the running count to a total at each step down weighs them.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

// Rows are counted in batches, which a row of zeros pads.
constexpr int kRowsAtOnce = 16;
// A stretch's rows stay in the second-level cache while some columns' lists use them.
constexpr int kStretch = 3072;
constexpr int kCountBits = 24, kTotalBits = 32;

// Some people of one level. After them, the count so far is added `drop` times.
struct LevelRun {
  int32_t begin, end, drop;
  bool starts_stretch, starts_negatives;
};

// One plane's people: each run's batches, as rows from their stretch's own row of zeros.
struct PeopleList {
  const uint16_t* rows;
  const uint16_t* n_batches;
};

// How many columns lie along a row, for each of its two planes. Column c is bit c / (width / 32) of
// the 32-bit word c % (width / 32).
static constexpr int pair_width(Isa isa) {
  return isa == Isa::avx512 ? 512 : isa == Isa::avx2 ? 256 : 128;
}
static constexpr int64_t pair_scratch_bytes(int n_lists) {
  return int64_t{n_lists} * (2 * (kCountBits + kTotalBits) + 1) * 64;
}

// `tile` has each stretch's row of zeros, and then its people's. Writes [list][plane][column].
// No total is above 2 to the power of `n_bits` - 1 in size.
template <Isa>
void sum_levels(const uint32_t* tile, const LevelRun* runs, int n_runs, int n_bits,
                const PeopleList* lists, int n_lists, uint8_t* scratch, int32_t* totals);

// What turns one column's totals into z: each plane's share of the people, the sum of the levels in
// it beyond that share of all, and `PlaneHeader::terms`.
template <class T>
struct Centring {
  T shares[2], levels[2], terms[2][2];
};

// Lists the tile's columns whose product with this one reaches `least[0]` in squared z, or whose
// terms together reach `least[1]`, or `least[2]` if they have two. Returns how many they are.
// pairs/device.py repeats this arithmetic, in this order, to reach the same verdicts.
template <Isa>
int list_high(const int32_t* totals, const Centring<float>& own, float total,
              const Centring<const float*>& tile, const float* least, int32_t* columns);

}  // namespace ranksieve
