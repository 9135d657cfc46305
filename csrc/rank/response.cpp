#include "rank/response.h"

#include <stdexcept>

#include "core/exact_sum.h"

namespace ranksieve {

Response::Response(std::vector<int32_t> max_ranks, bool is_nominal)
    : ranks(std::move(max_ranks)), ascending(ranks.size()), nominal(is_nominal) {
  const int32_t n = size();
  std::vector<int32_t> counts(ranks.size() + 1);
  for (int32_t rank : ranks) {
    if (rank < 1 || rank > n) throw std::invalid_argument("the response's ranks are not in 1..n");
    ++counts[rank];
  }
  Wide total = 0;
  for (int64_t rank = 1, below = 0; rank <= n; below += counts[rank++]) {
    const int64_t count = counts[rank];
    if (count == 0) continue;
    if (below + count != rank) throw std::invalid_argument("the response needs 'max' ranks");
    total += nominal ? Wide(count * (n - count)) : Wide(below * (n - below)) * count;
  }
  null_loss = to_double(total) / n;
  for (int32_t row = 0; row < n; ++row) ascending[ranks[row] - counts[ranks[row]]--] = row;
}

Response Response::reordered(const RowOrder& order) const {
  Response result = *this;
  for (int32_t i = 0; i < size(); ++i) {
    result.ranks[i] = ranks[order.sample_at[i]];
    result.ascending[i] = order.position_of[ascending[i]];
  }
  return result;
}

}  // namespace ranksieve
