// The float32 screen: one row's nearest neighbour under 16 candidate columns at once.
// It only ever settles clear cases. Close calls are left to be settled in float64.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

constexpr int kScreenLanes = 16;
constexpr int kWalkStep = 8;
constexpr int kMaxListLength = 512;
// Scaled coordinates must span less than this for the screen to stay finite.
constexpr double kMaxScreenExtent = 1e14;
constexpr float kUnreachable = 1e37f;

// A list of `length` entries is followed by one more, whose distance bounds all unlisted rows.
struct ListEntry {
  float distance;
  int32_t row;
};

struct Screened {
  uint32_t close_calls;  // lanes where a second entry may tie with the best, or beat it
  uint32_t unfinished;   // lanes where an unlisted row may
  int32_t n_walked;
  int32_t best_entry[kScreenLanes];
  // For close calls: per walked entry, the lanes in which it contends.
  uint16_t contenders[kMaxListLength];
};

// `tile` holds centred, scaled values, kScreenLanes to a row. Only `lanes` are reported on.
template <Isa>
void screen_row(const float* tile, int32_t row, const ListEntry* list, int32_t length,
                uint32_t lanes, Screened& out);

}  // namespace ranksieve
