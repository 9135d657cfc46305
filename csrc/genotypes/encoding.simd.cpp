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
bool round_dosages(const float* __restrict dosages, int64_t n, float steps, float missing,
                   uint16_t* __restrict out) {
  constexpr float kSlack = 0.011f;
  constexpr int kLanes = kWidth<float>;
  typedef uint16_t Narrow __attribute__((vector_size(kVectorBytes / 2)));
  Vec<float> low{}, high{};
  const auto rounded = [&](Vec<float> dosage) {
    const auto is_known = (dosage == dosage) & (dosage != missing);
    dosage = is_known ? dosage : 0;
    low = lesser(low, dosage), high = greater(high, dosage);
    const Vec<float> inside = lesser(greater(dosage, Vec<float>{}), splat(2.f));
    const auto whole = __builtin_convertvector(inside * steps + 0.5f, Vec<int32_t>);
    return __builtin_convertvector(whole | ~is_known, Narrow);
  };
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) {
    const Narrow lanes = rounded(load(dosages + i));
    __builtin_memcpy(out + i, &lanes, sizeof lanes);
  }
  for (; i < n; ++i) out[i] = rounded(splat(dosages[i]))[0];
  return !(lanes_at_most(low, splat(-kSlack)) | lanes_at_most(splat(2 + kSlack), high));
}

template <Isa>
void copies_from_chances(const uint8_t* __restrict chances, int bits,
                         const uint8_t* __restrict flags, int64_t n, float* __restrict copies) {
  const auto decode = [&]<class Pair>(Pair) {
    constexpr int kBits = 4 * sizeof(Pair);
    constexpr int32_t kCertain = (1 << kBits) - 1;
    for (int64_t i = 0; i < n; ++i) {
      Pair pair;
      __builtin_memcpy(&pair, chances + i * sizeof pair, sizeof pair);
      const int32_t sum = lesser<int32_t>(2 * (pair & kCertain) + (pair >> kBits), 2 * kCertain);
      const uint32_t value = __builtin_bit_cast(uint32_t, static_cast<float>(sum) / kCertain);
      copies[i] = __builtin_bit_cast(float, value | (flags[i] & 0x80 ? 0x7fc00000u : 0));  // NaN
    }
  };
  bits == 8 ? decode(uint16_t{}) : decode(uint32_t{});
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
template bool round_dosages<kIsa>(const float*, int64_t, float, float, uint16_t*);
template void copies_from_chances<kIsa>(const uint8_t*, int, const uint8_t*, int64_t, float*);
template bool narrow_to_calls<kIsa>(const double*, int64_t, uint8_t*);

}  // namespace ranksieve
