#include "panel/kept_distances.h"

#include <vector>

#include "core/parallel.h"

namespace ranksieve {
namespace {

constexpr int32_t kRowsPerChunk = 32;

int threads_for_pairs(const KeptDistances& distances, int n_threads) {
  constexpr int64_t kPairsPerSortedValue = 32;
  return threads_for(int64_t{distances.n_rows} * distances.stride / kPairsPerSortedValue,
                     n_threads);
}

}  // namespace

void add_to_distances(const KeptDistances& distances, const float* column, int n_threads) {
  const auto kernel = RANKSIEVE_DISPATCH(add_to_rows);
  parallel_chunks(distances.n_rows, kRowsPerChunk, threads_for_pairs(distances, n_threads), [&] {
    return [&](int32_t begin, int32_t end) { kernel(distances, column, begin, end); };
  });
}

void matching_shares(const MatchQuery& query, int n_threads, float* shares) {
  const auto kernel = RANKSIEVE_DISPATCH(match_row);
  const KeptDistances& distances = query.distances;
  parallel_chunks(distances.n_rows, kRowsPerChunk, threads_for_pairs(distances, n_threads), [&] {
    return [&, contenders = std::vector<int32_t>(distances.stride)](int32_t begin,
                                                                    int32_t end) mutable {
      for (int32_t row = begin; row < end; ++row) {
        // Its own class is likely nearest, and so rules out most other rows at once.
        const int32_t* const own =
            std::lower_bound(query.classes, query.classes + row, query.classes[row]);
        kernel(query, row, own - query.classes, contenders.data(), shares + row * kPanelLanes);
      }
    };
  });
}

}  // namespace ranksieve
