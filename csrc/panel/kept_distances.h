// Exact nearest neighbours in many dimensions, for a few thousand rows.
// A tree prunes nothing past ten dimensions or so. So all the base's squared distances are kept
// between steps, and a step costs the same however many columns the base has.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

// The candidates that are scored at once. The rows' count is padded to a multiple of it too.
constexpr int kPanelLanes = 16;
constexpr int kMostPanelNeighbors = 32;

struct KeptDistances {
  // [row][padded row]. The diagonal and the padding are infinite.
  float* values;
  int32_t n_rows, stride;
};

// Adds a column, of `stride` values, to the base.
void add_to_distances(const KeptDistances& distances, const float* column, int n_threads);

struct MatchQuery {
  KeptDistances distances;
  // [row][lane]
  const float* candidates;
  // Each row's class. Rows are sorted by it.
  const int32_t* classes;
  int32_t k;
};

// Writes, by row and lane, the share of the row's k nearest under base + candidate that have its
// class. Those that tie with the k-th share what is left of k.
void matching_shares(const MatchQuery& query, int n_threads, float* shares);

template <Isa>
void add_to_rows(const KeptDistances& distances, const float* column, int32_t begin, int32_t end);

// `contenders` is scratch space for `stride` rows. The search starts near the row `first`.
template <Isa>
void match_row(const MatchQuery& query, int32_t row, int32_t first, int32_t* contenders,
               float* shares);

}  // namespace ranksieve
