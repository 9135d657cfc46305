#include "foci/screen.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

constexpr int kVectors = kScreenLanes / kWidth<float>;
using Floats = Vec<float>;
using Keys = Vec<int32_t>;

// A key is a distance with its entry's index in the low bits, so one integer minimum finds both.
constexpr int32_t kEntryMask = kMaxListLength - 1;

// Keys are off by a relative 2^-14, and rounding x to float32 moves a gap by up to 2^-23 |x|. By
// the inequality of means, anything that could tie with a key b lies below kSlack b + kNoise x^2.
constexpr float kSlack = 1.0003f, kNoise = 1e-9f, kUnderflow = 1e-30f;

}  // namespace

template <>
void screen_row<kIsa>(const float* tile, int32_t row, const ListEntry* list, int32_t length,
                      uint32_t lanes, Screened& out) {
  const auto values = [&](int64_t of_row, int v) {
    return load(tile + of_row * kScreenLanes + v * kWidth<float>);
  };
  Floats own[kVectors], noise[kVectors], limit[kVectors];
  Keys best[kVectors], second[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    own[v] = values(row, v);
    noise[v] = own[v] * own[v] * kNoise + kUnderflow;
    best[v] = second[v] = (Keys)splat(__builtin_inff());
  }
  const auto distance_to = [&](const ListEntry& entry, int v) {
    const Floats gap = own[v] - values(entry.row, v);
    return gap * gap + entry.distance;
  };
  const auto lanes_within_limit = [&](auto distance_of) {
    uint32_t mask = 0;
    for (int v = 0; v < kVectors; ++v) {
      mask |= lanes_at_most(distance_of(v), limit[v]) << (v * kWidth<float>);
    }
    return mask & lanes;
  };

  int32_t walked = 0;
  uint32_t unfinished;
  do {
    // Each step finds its own best two, which keeps the dependency between steps short.
    for (int v = 0; v < kVectors; ++v) {
      Keys step_best, step_second;
      for (int i = 0; i < kWalkStep; ++i) {
        const Keys key = ((Keys)distance_to(list[walked + i], v) & ~kEntryMask) | i;
        if (i > 0) {
          const Keys loser = greater(step_best, key);
          step_second = i > 1 ? lesser(step_second, loser) : loser;
        }
        step_best = i > 0 ? lesser(step_best, key) : key;
      }
      step_best |= walked;
      second[v] = lesser(lesser(second[v], step_second), greater(best[v], step_best));
      best[v] = lesser(best[v], step_best);
      limit[v] = (Floats)best[v] * kSlack + noise[v];
    }
    walked += kWalkStep;
    unfinished = lanes_within_limit([&](int) { return splat(list[walked].distance); });
  } while (unfinished && walked < length);

  out.unfinished = unfinished;
  out.close_calls = lanes_within_limit([&](int v) { return (Floats)second[v]; }) & ~unfinished;
  out.n_walked = walked;
  for (int v = 0; v < kVectors; ++v)
    store(out.best_entry + v * kWidth<float>, best[v] & kEntryMask);
  if (!out.close_calls) return;
  for (int32_t i = 0; i < walked; ++i) {
    out.contenders[i] = lanes_within_limit([&](int v) { return distance_to(list[i], v); });
  }
}

}  // namespace ranksieve
