#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/primitives.h"
#include "cuda/runtime.cuh"

namespace ranksieve::gpu {
namespace {

// CUB is called twice: to ask how much scratch it needs, and to run.
template <class Call>
void with_scratch(const Stream& stream, Call call) {
  const auto handle = reinterpret_cast<cudaStream_t>(stream.handle);
  size_t bytes = 0;
  check(call(nullptr, bytes, handle));
  check(call(stream.scratch<char>(static_cast<int64_t>(bytes)), bytes, handle));
}

// CUB's tuning for its own sum spills registers on sm_80.
struct Sum {
  __host__ __device__ int32_t operator()(int32_t a, int32_t b) const { return a + b; }
};

struct Maximum {
  __host__ __device__ int32_t operator()(int32_t a, int32_t b) const { return a > b ? a : b; }
};

template <class Combine>
void scan(const Stream& stream, int32_t* values, int32_t count, Combine combine) {
  with_scratch(stream, [&](void* scratch, size_t& bytes, cudaStream_t handle) {
    return cub::DeviceScan::InclusiveScan(scratch, bytes, values, values, combine, count, handle);
  });
}

}  // namespace

void sort_pairs(const Stream& stream, KeyedPlaces& pairs, KeyedPlaces& spare, int32_t count,
                int n_bits) {
  cub::DoubleBuffer<uint64_t> keys(pairs.keys, spare.keys);
  cub::DoubleBuffer<int32_t> places(pairs.places, spare.places);
  with_scratch(stream, [&](void* scratch, size_t& bytes, cudaStream_t handle) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, places, count, 0, n_bits, handle);
  });
  pairs = {keys.Current(), places.Current()};
  spare = {keys.Alternate(), places.Alternate()};
}

void running_sums(const Stream& stream, int32_t* values, int32_t count) {
  scan(stream, values, count, Sum{});
}

void running_maxima(const Stream& stream, int32_t* values, int32_t count) {
  scan(stream, values, count, Maximum{});
}

}  // namespace ranksieve::gpu
