// For one row under 64 genotype columns at once, the first row of its list with the same genotype.
#pragma once

#include "foci/genotypes/genotype_counts.h"
#include "foci/lists/screen.h"

namespace ranksieve {

// A place in a list fits a byte, with one value to spare.
constexpr int kMaxMatchReach = 256 - kWalkStep;

struct MatchTile {
  const uint8_t* codes;
  const int32_t* ranks;
  bool nominal, tags_hold_ranks;
  // Nonzero for the lanes in which rows of that genotype don't walk.
  alignas(64) uint8_t skips[kGenotypeLevels][kGenotypeLanes];
};

struct Matches {
  alignas(64) double losses[kGenotypeLanes];  // by slot: a running sum, over the matched rows
  alignas(64) uint8_t places[kGenotypeLanes];
};

// Adds to each lane its number of rows with genotype 1, and with 2.
template <Isa>
void count_carriers(const uint8_t* codes, int32_t n, int32_t* ones, int32_t* twos);

// Looks at up to `reach` entries, all nearer than `bound`. Returns the lanes that found a match.
template <Isa>
uint64_t match_row(const MatchTile& tile, int32_t row, const ListEntry* list, int32_t reach,
                   float bound, Matches& out);

}  // namespace ranksieve
