// Products of packed genotypes with a batch of vectors: the two halves of a product with a kinship.
//
// Vectors are 16-bit integers and every sum is exact, so no order of work changes a bit.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

// Vectors come in batches of kBatch. A tile is 256 people, or 64 bytes of a variant.
constexpr int kBatch = 16, kTilePeople = 256, kTilePairs = kTilePeople / 2;
// Of `sum_over_people` and of `sum_over_variants`: what one call covers at once.
constexpr int kSpanTiles = 4, kSpanVariants = 256, kVariantsTogether = 8;

struct PackedCalls {
  const uint8_t* data;  // PLINK's two-bit codes
  int64_t stride, n_bytes, n_variants;
  const uint8_t* fills;  // for each variant, the copies that a missing call counts as
};

// A tile's people in the order in which its calls unpack: place 2k and 2k + 1 form a pair.
static constexpr int person_in_pairs(int place) {
  return place / 2 % 16 * 16 + place / 32 + place % 2 * 8;
}
// The same, where two variants' calls are interleaved.
static constexpr int person_alone(int place) { return place % 16 * 16 + place / 16; }

// Adds copies times values, over the people of some tiles, to sums[variant][lane]. `pairs` is
// [pair of people][lane]. Rows are added in whole groups of kVariantsTogether.
template <Isa>
void sum_over_people(PackedCalls calls, int64_t first_tile, int n_tiles, const int32_t* pairs,
                     int n_lanes, int32_t* scratch, double* sums);

// Adds copies times values, over up to kSpanVariants variants, to sums[lane][person of the tile].
// `pairs` is [pair of variants][lane].
template <Isa>
void sum_over_variants(PackedCalls calls, int64_t tile, const int32_t* pairs, int n_lanes,
                       int32_t* scratch, double* sums);

// `values` is [lane][person] and `out` is [variant][lane]; `n_lanes` is a multiple of kBatch.
void multiply_by_people(PackedCalls calls, const int16_t* values, int64_t n_people, int n_lanes,
                        int n_threads, double* out);

// `values` is [lane][variant], and the products are added to `out`, which is [lane][person].
void multiply_by_variants(PackedCalls calls, const int16_t* values, int64_t n_people, int n_lanes,
                          int n_threads, double* out);

// For each variant, how many of the people have 0, 1 and 2 copies. `people` has their codes' low
// bits set.
void count_copies(PackedCalls calls, const uint8_t* people, int n_threads, int64_t* out);

}  // namespace ranksieve
