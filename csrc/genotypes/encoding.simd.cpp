#include "genotypes/encoding.h"

#include "core/simd.h"

namespace ranksieve {

template <Isa>
void pack_calls(const uint8_t* __restrict calls, int64_t n, uint8_t* __restrict packed) {
  const auto code = [](uint8_t call) -> uint8_t {
    return (call == 0 ? 3 : 0) | (call == 1 ? 2 : 0) | (call > 2 ? 1 : 0);
  };
  for (int64_t i = 0; i < n / 4; ++i) {
    packed[i] = code(calls[4 * i]) | code(calls[4 * i + 1]) << 2 | code(calls[4 * i + 2]) << 4 |
                code(calls[4 * i + 3]) << 6;
  }
  if (n % 4) packed[n / 4] = 0;
  for (int64_t i = n - n % 4; i < n; ++i) packed[n / 4] |= code(calls[i]) << 2 * (i % 4);
}

template <Isa>
bool round_dosages(const float* __restrict dosages, int64_t n, float steps,
                   uint16_t* __restrict out) {
  constexpr float kSlack = 0.011f;
  int32_t is_outside = 0;
  for (int64_t i = 0; i < n; ++i) {
    const float dosage = dosages[i], above = dosage > 0 ? dosage : 0;
    const auto rounded = static_cast<int32_t>((above < 2 ? above : 2) * steps + 0.5f);
    is_outside |= (dosage < -kSlack) | (dosage > 2 + kSlack);
    out[i] = dosage == dosage ? rounded : kMissingDosage;
  }
  return !is_outside;
}

template <Isa>
bool narrow_to_calls(const double* __restrict values, int64_t n, uint8_t* __restrict calls) {
  constexpr int64_t kRun = 256;
  for (int64_t start = 0; start < n; start += kRun) {
    const int64_t end = lesser(start + kRun, n);
    int64_t n_others = 0;
    for (int64_t i = start; i < end; ++i) {
      const double value = values[i] == values[i] ? values[i] : 3;
      const auto call = static_cast<int32_t>(value);
      n_others += call != value;
      calls[i] = call;
    }
    if (n_others) return false;
  }
  return true;
}

template <Isa>
void round_to_calls(const double* __restrict values, int64_t n, uint8_t* __restrict calls) {
  for (int64_t i = 0; i < n; ++i) {
    const double value = values[i] == values[i] ? values[i] : 3;
    const auto call = static_cast<int32_t>(value + 0.5);
    calls[i] = __builtin_fabs(value - call) <= 0.10001 ? call : 3;
  }
}

template void round_to_calls<kIsa>(const double*, int64_t, uint8_t*);
template void pack_calls<kIsa>(const uint8_t*, int64_t, uint8_t*);
template bool round_dosages<kIsa>(const float*, int64_t, float, uint16_t*);
template bool narrow_to_calls<kIsa>(const double*, int64_t, uint8_t*);

}  // namespace ranksieve
