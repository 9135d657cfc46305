// One row's nearest neighbours under 16 candidate columns at once.
// A float32 screen settles the clear cases, and leaves close calls to a float64 pass.
#pragma once

#include <cstdint>

#include "core/cpu.h"
#include "neighbors/screen_bound.h"

namespace ranksieve {

constexpr int kScreenLanes = 16;
constexpr int kWalkStep = 8;
constexpr int kMaxListLength = 512;
// Listed distances are at least the first of these, since arithmetic on subnormal keys is slow.
constexpr float kLeastListed = 1e-35f, kUnreachable = 1e37f;

// A list of `length` entries is followed by one more, whose distance bounds all unlisted rows.
struct ListEntry {
  float distance;
  // The row's offset in bytes into a scaled tile, and above it, where both fit, its rank less one.
  uint32_t tag;
};
constexpr int kRowShift = 6, kRankShift = 19;
constexpr int32_t kMaxRowsWithRanks = 1 << (kRankShift - kRowShift),
                  kMaxListedRows = 1 << (31 - kRowShift);
static_assert(kScreenLanes * sizeof(float) == 1 << kRowShift);

static constexpr uint32_t row_offset_mask(bool tags_hold_ranks) {
  return tags_hold_ranks ? (1u << kRankShift) - 1 : ~0u;
}

static constexpr int32_t listed_row(ListEntry entry, bool tags_hold_ranks) {
  return (entry.tag & row_offset_mask(tags_hold_ranks)) >> kRowShift;
}

// The candidates row by row, kScreenLanes to a row, and what they are scored on.
struct ScreenTile {
  double* exact;
  float* scaled;  // centred and weighted
  const int32_t* ranks;
  bool nominal, tags_hold_ranks;
  alignas(64) double centres[kScreenLanes], weights[kScreenLanes];
};

struct Screened {
  alignas(64) double losses[kScreenLanes];  // a running sum, over clear cases and settled calls
  alignas(64) int32_t best_row[kScreenLanes];
  uint32_t close_calls;  // lanes where a second entry may tie with the best, or beat it
  uint32_t unfinished;   // lanes where an unlisted row may
  // The rows that may be nearest in some close call.
  int32_t n_contenders, contenders[kMaxListLength + 1];
};

struct Contender {
  double base_distance, pair_loss;
  int32_t row;
  uint32_t nearest_in;  // lanes
};

// Reads and writes rows up to the next multiple of kScreenLanes.
template <Isa>
void fill_tile(const double* const* columns, int32_t n, const ScreenTile& tile);

// Writes each lane's least value over `count` rows of an exact tile, then each lane's greatest.
template <Isa>
void lane_bounds(const double* rows, int64_t count, double* bounds);

// Only `lanes` are reported on. The list that follows this one is fetched into the cache meanwhile.
template <Isa>
void screen_row(const ScreenTile& tile, int32_t row, const ListEntry* list, int32_t length,
                uint32_t lanes, Screened& out);

// Adds the mean pair loss of each close call's nearest contenders, and with `marks`, marks them.
template <Isa>
void settle_row(const ScreenTile& tile, int32_t row, Contender* contenders, bool marks,
                Screened& screened);

}  // namespace ranksieve
