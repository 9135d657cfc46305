#include "scores/carrier_sums.h"

#include "core/simd.h"

// A plane of one variant over one span is summed in either of two ways, which give equal integers.
// A sparse one lists its carriers and adds their rows. A dense one takes four people at a step,
// from a table of the sums of their sixteen subsets that all the dense planes share.
namespace ranksieve {
namespace {

// A row of a group is 32 bytes, so wider vectors have nothing to add here.
constexpr int kPartBytes = kVectorBytes < 32 ? kVectorBytes : 32;
constexpr int kRowBytes = 4 * kGroup, kParts = kRowBytes / kPartBytes;
typedef int32_t Part __attribute__((vector_size(kPartBytes), may_alias));
typedef uint64_t Words __attribute__((vector_size(32), may_alias));

// The subsets of a word's people, for three groups, fill three quarters of the first-level cache.
constexpr int kGroupsAtOnce = 3, kSubsets = 16, kNibbles = 16;
constexpr int kTileBytes = kTile / 4, kWordsPerTile = kTile / 64;
constexpr int kRun = 4;
constexpr uint16_t kZeroRow = kTile * kRowBytes;

// Costs for a tile, in carriers: of a dense plane, with few groups and with many; and of the
// subsets.
constexpr int kDenseCost[] = {12, 28}, kSubsetsCost = 900;

// Or GCC would finish one sum before it starts the next, and spill the addresses that they share.
inline void in_order([[maybe_unused]] Part& sum) {
#ifdef __SSE2__
  asm volatile("" : "+x"(sum));
#endif
}

struct Plane {
  Words bits[kTilesPerSpan];
  double* sums;
  int count;
};

// Some carriers of one sparse plane. A flat list of these has no branch to mispredict.
struct Run {
  uint16_t offsets[kRun];  // of rows, in bytes
};

// The planes that have carriers in a span. Each has a slot, and the dense ones come first.
class Span {
 public:
  Span(uint8_t* scratch, int count) : stride_(kPlanes * count | 8) {
    const int most_slots = kPlanes * count;
    const int most_runs =
        kTilesPerSpan * (most_slots * (kDenseCost[1] / kRun + 1) + kSubsetsCost / kRun + 2);
    const auto carve = [&]<class T>(T*& to, int64_t size) {
      to = reinterpret_cast<T*>(scratch);
      scratch += (size * sizeof(T) + 63) / 64 * 64;
    };
    carve(subsets_, kGroupsAtOnce * kNibbles * kSubsets * kParts);
    carve(partial_, most_slots * kGroupsAtOnce * kParts);
    carve(planes_, most_slots);
    carve(plane_of_, most_slots);
    carve(words_, kTilesPerSpan * kWordsPerTile * stride_);
    carve(runs_, most_runs);
    carve(slots_, most_runs);
    __builtin_memset(partial_, 0, most_slots * kGroupsAtOnce * kRowBytes);
  }

  void read(const PackedVariant* variants, int count, int64_t first_tile, int n_tiles,
            int64_t n_bytes, int n_groups) {
    first_tile_ = first_tile, n_tiles_ = n_tiles, n_planes_ = 0;
    for (int v = 0; v < count; ++v) {
      const uint8_t* const ahead = variants[lesser(v + 2, count - 1)].calls;
      split(variants[v], ahead, n_bytes, n_groups * kGroup);
    }
    assign_slots(kDenseCost[n_groups > 2 * kGroupsAtOnce] * n_tiles);
    for (int slot = 0; slot < n_dense_; ++slot) {
      const Words* const bits = plane_of_[slot]->bits;
      for (int word = 0; word < n_tiles * kWordsPerTile; ++word) {
        words_[word * stride_ + slot] = bits[word / kWordsPerTile][word % kWordsPerTile];
      }
    }
    list_carriers();
  }

  template <int Groups>
  void add(TableView table, int first_group) {
    const int64_t group_stride = table.n_tiles * kTileValues;
    const int32_t* tile = table.values + first_group * group_stride + first_tile_ * kTileValues;
    for (int t = 0; t < n_tiles_; ++t, tile += kTileValues) {
      for (int word = 0; word < kWordsPerTile && n_dense_; ++word) {
        make_subsets<Groups>(tile + word * 64 * kGroup, group_stride);
        add_subsets<Groups>(words_ + (t * kWordsPerTile + word) * stride_);
      }
      add_runs<Groups>(run_ends_[t], run_ends_[t + 1], tile, group_stride);
    }
    auto* __restrict from = reinterpret_cast<int32_t*>(partial_);
    for (int slot = 0; slot < n_planes_; ++slot, from += Groups * kGroup) {
      double* __restrict to = plane_of_[slot]->sums + first_group * kGroup;
      for (int c = 0; c < Groups * kGroup; ++c) to[c] += from[c], from[c] = 0;
    }
  }

 private:
  void split(const PackedVariant& variant, const uint8_t* ahead, int64_t n_bytes, int width) {
    constexpr uint64_t kEven = 0x5555555555555555;
    const uint64_t flip = uint64_t{variant.counts_second_allele} - 1;
    const uint64_t skip = -uint64_t{variant.skips_het};
    Plane* const own = planes_ + n_planes_;
    Words any[kPlanes] = {};
    for (int t = 0; t < n_tiles_; ++t) {
      Words halves[2];
      const int64_t start = (first_tile_ + t) * kTileBytes;
      if (start + kTileBytes <= n_bytes) {
        __builtin_memcpy(&halves[0], variant.calls + start, sizeof(Words));
        __builtin_memcpy(&halves[1], variant.calls + start + sizeof(Words), sizeof(Words));
        __builtin_prefetch(ahead + start);
      } else {
        halves[0] = halves[1] = Words{} + (skip ? ~kEven : flip);  // the code that is in no plane
        __builtin_memcpy(halves, variant.calls + start, n_bytes - start);
      }
      const Words low = (halves[0] & kEven) | (halves[1] & kEven) << 1;
      const Words high = (halves[0] >> 1 & kEven) | (halves[1] & ~kEven);
      any[0] |= own[0].bits[t] = (high ^ (~flip & skip)) & ~(low ^ (flip & skip));
      any[1] |= own[1].bits[t] = (high ^ flip) & (low ^ flip);
      any[2] |= own[2].bits[t] = low & ~high;
    }
    for (int k = 0; k < kPlanes; ++k) {
      if (!(any[k][0] | any[k][1] | any[k][2] | any[k][3])) continue;
      Plane& plane = planes_[n_planes_++];
      if (&plane != own + k) plane = own[k];
      int count = 0;
      for (int t = 0; t < n_tiles_; ++t) {
        for (int w = 0; w < kWordsPerTile; ++w) count += __builtin_popcountll(plane.bits[t][w]);
      }
      plane.sums = variant.sums + k * width, plane.count = count;
    }
  }

  void assign_slots(int dense_cost) {
    int saved = 0, next_sparse = n_planes_;
    for (int k = 0; k < n_planes_; ++k) saved += greater(planes_[k].count - dense_cost, 0);
    const bool repays = saved > kSubsetsCost * n_tiles_;
    n_dense_ = 0;
    for (int k = 0; k < n_planes_; ++k) {
      plane_of_[repays && planes_[k].count > dense_cost ? n_dense_++ : --next_sparse] = planes_ + k;
    }
  }

  void list_carriers() {
    int n_runs = run_ends_[0] = 0;
    for (int t = 0; t < n_tiles_; run_ends_[++t] = n_runs) {
      for (int slot = n_dense_; slot < n_planes_; ++slot) {
        auto* const first = reinterpret_cast<uint16_t*>(runs_ + n_runs);
        uint16_t* out = first;
        for (int w = 0; w < kWordsPerTile; ++w) {
          uint64_t bits = plane_of_[slot]->bits[t][w];
          uint16_t* const end = out + __builtin_popcountll(bits);
          do {  // four at a time, of which the last few may mean nothing
            for (int i = 0; i < 4; ++i, bits &= bits - 1) {
              *out++ = (64 * w + __builtin_ctzll(bits | uint64_t{1} << 63)) * kRowBytes;
            }
          } while (bits);
          out = end;
        }
        for (int i = 0; i < kRun; ++i) out[i] = kZeroRow;
        const int n_own = (out - first + kRun - 1) / kRun;
        for (int done = 0; done == 0 || done < n_own; done += 4) {
          for (int i = 0; i < 4; ++i) slots_[n_runs + done + i] = slot;
        }
        n_runs += n_own;
      }
    }
  }

  // `subsets_` is [nibble][subset][group][part], so that loads in a row use different cache banks.
  template <int Groups>
  [[gnu::noinline]] void make_subsets(const int32_t* rows, int64_t group_stride) {
    for (int nibble = 0; nibble < kNibbles; ++nibble) {
      for (int k = 0; k < Groups * kParts; ++k) {
        Part* const out = subsets_ + nibble * kSubsets * Groups * kParts + k;
        const int32_t* const four = rows + k / kParts * group_stride + 4 * nibble * kGroup;
        __builtin_prefetch(four + 64 * kGroup, 0, 2);
        __builtin_prefetch(four + 66 * kGroup, 0, 2);
        const auto row = [&](int i) {
          return reinterpret_cast<const Part*>(four)[i * kParts + k % kParts];
        };
        const Part low[] = {{}, row(0), row(1), row(0) + row(1)};
        const Part high[] = {{}, row(2), row(3), row(2) + row(3)};
#pragma GCC unroll 16
        for (int subset = 0; subset < kSubsets; ++subset) {
          out[subset * Groups * kParts] = low[subset % 4] + high[subset / 4];
        }
      }
    }
  }

  template <int Groups>
  [[gnu::noinline]] void add_subsets(const uint64_t* words) {
    constexpr int kSums = Groups * kParts;
    const auto* const table = reinterpret_cast<const char*>(subsets_);
    Part* out = partial_;
    for (int slot = 0, n_dense = n_dense_; slot < n_dense; ++slot, out += kSums) {
      // A byte for each nibble, which holds where its subset is, in units of eight bytes.
      constexpr uint64_t kLow = 0x0f0f0f0f0f0f0f0f, kStep = Groups * kRowBytes / 8;
      uint64_t places[] = {(words[slot] & kLow) * kStep, (words[slot] >> 4 & kLow) * kStep};
      Part sums[kSums];
#pragma GCC unroll 6
      for (int k = 0; k < kSums; ++k) sums[k] = out[k];
#pragma GCC unroll 16
      for (int nibble = 0; nibble < kNibbles; ++nibble) {
        uint64_t& place = places[nibble % 2];
        const auto* const subset = reinterpret_cast<const Part*>(table + (place & 0xff) * 8);
        place >>= 8;
#pragma GCC unroll 6
        for (int k = 0; k < kSums; ++k) in_order(sums[k] += subset[nibble * kSums * kSubsets + k]);
      }
#pragma GCC unroll 6
      for (int k = 0; k < kSums; ++k) out[k] = sums[k];
    }
  }

  template <int Groups>
  [[gnu::noinline]] void add_runs(int begin, int end, const int32_t* tile, int64_t group_stride) {
    constexpr int kSums = Groups * kParts;
    const Run* const runs = runs_;
    const uint16_t* const slots = slots_;
    Part* const partial = partial_;
    const char* rows[Groups];
    for (int g = 0; g < Groups; ++g) {
      rows[g] = reinterpret_cast<const char*>(tile + g * group_stride);
    }
    for (int run = begin; run < end; ++run) {
      uint64_t offsets;
      __builtin_memcpy(&offsets, runs + run, sizeof offsets);
      Part sums[kSums] = {};
#pragma GCC unroll 4
      for (int i = 0; i < kRun; ++i, offsets >>= 16) {
#pragma GCC unroll 6
        for (int k = 0; k < kSums; ++k) {
          in_order(sums[k] += reinterpret_cast<const Part*>(rows[k / kParts] +
                                                            (offsets & 0xffff))[k % kParts]);
        }
      }
      Part* const out = partial + slots[run] * kSums;
#pragma GCC unroll 6
      for (int k = 0; k < kSums; ++k) out[k] += sums[k];
    }
  }

  const int stride_;
  int64_t first_tile_ = 0;
  int n_tiles_ = 0, n_planes_ = 0, n_dense_ = 0, run_ends_[kTilesPerSpan + 1];
  Part *subsets_, *partial_;  // the second is [slot][group][part]
  Plane *planes_, **plane_of_;
  uint64_t* words_;  // [word][dense slot]
  Run* runs_;
  uint16_t* slots_;  // of each run
};

}  // namespace

template <Isa>
void sum_calls(TableView table, const PackedVariant* variants, int count, int64_t n_bytes,
               uint8_t* scratch) {
  for (int v = 0; v < count; ++v) {
    __builtin_memset(variants[v].sums, 0, sizeof(double) * kPlanes * kGroup * table.n_groups);
  }
  Span span(scratch, count);
  for (int64_t tile = 0; tile < table.n_tiles; tile += kTilesPerSpan) {
    const int n_tiles = lesser<int64_t>(table.n_tiles - tile, kTilesPerSpan);
    span.read(variants, count, tile, n_tiles, n_bytes, table.n_groups);
    for (int first = 0; first < table.n_groups; first += kGroupsAtOnce) {
      const int left = table.n_groups - first;
      left == 1   ? span.add<1>(table, first)
      : left == 2 ? span.add<2>(table, first)
                  : span.add<3>(table, first);
    }
  }
}

template void sum_calls<kIsa>(TableView, const PackedVariant*, int, int64_t, uint8_t*);

}  // namespace ranksieve
