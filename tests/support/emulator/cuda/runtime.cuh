// Stands in for csrc/cuda/runtime.cuh, and for what nvcc gives every kernel.
#pragma once

#include <math.h>

#include <algorithm>
#include <bit>

#include "cuda/tensor.h"
#include "fibers.h"

#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
#define __shared__ static
#define RANKSIEVE_UNROLL

#define EMULATED_SITE \
  emulator::Site { __FILE__, __LINE__ }
#define __syncthreads() emulator::block_barrier(EMULATED_SITE)
#define __syncwarp() emulator::warp_barrier(EMULATED_SITE)
#define __ballot_sync(lanes, vote) emulator::ballot(emulator::of_all<lanes>(EMULATED_SITE), vote)
#define __shfl_sync(lanes, value, from) \
  emulator::shuffled(emulator::of_all<lanes>(EMULATED_SITE), value, from)
#define __shfl_xor_sync(lanes, value, bits) \
  __shfl_sync(lanes, value, static_cast<int>(threadIdx.x % emulator::kLanes) ^ (bits))

namespace emulator {

template <unsigned kMask>
Site of_all(Site site) {
  static_assert(kMask == 0xffffffff, "only whole warps are emulated");
  return site;
}

template <class T>
T shuffled(Site site, T value, int from) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return std::bit_cast<T>(static_cast<Bits>(shuffle(site, std::bit_cast<Bits>(value), from)));
}

}  // namespace emulator

using std::max, std::min;
using __half = _Float16;

class __nv_bfloat16 {
 public:
  __nv_bfloat16() = default;
  explicit __nv_bfloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    bits_ = isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

struct [[gnu::may_alias]] alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits ? std::countr_zero(bits) + 1 : 0; }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }

namespace ranksieve::gpu {

// In float32, as far off as the hardware may be.
template <class T>
T roughly(T x) {
  if constexpr (sizeof(T) == 8)
    return x;
  else
    return isnormal(x) ? std::bit_cast<T>(std::bit_cast<uint32_t>(x) & ~3u) : fabs(x) < 1 ? 0 : x;
}

template <class T>
T quick_exp2(T x) {
  return roughly(exp2(x));
}

template <class T>
T quick_sqrt(T x) {
  return roughly(sqrt(isnormal(x) ? x : roughly(x)));
}

template <class T>
T quick_inverse(T x) {
  return roughly(1 / x);
}

template <class... Parameters, class... Arguments>
void launch_blocks(const Stream&, void (*kernel)(Parameters...), unsigned n_blocks,
                   unsigned n_threads, Arguments... arguments) {
  auto call = [&] { kernel(arguments...); };
  emulator::run_blocks(
      n_blocks, n_threads, [](void* bound) { (*static_cast<decltype(call)*>(bound))(); }, &call);
}

}  // namespace ranksieve::gpu
