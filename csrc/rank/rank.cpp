#include "rank/rank.h"

#include "core/parallel.h"
#include "rank/batch_keys.h"

namespace ranksieve {
namespace {

template <class Rank>
void write_ranks(const Sorter& sorter, int32_t n, RankMethod method, Rank* out) {
  const int32_t* order = sorter.order();
  const auto share = [&](auto rank_of_run) {
    for_each_run(sorter.sorted(), n, [&](int32_t begin, int32_t end) {
      const auto rank = static_cast<Rank>(rank_of_run(begin, end));
      for (int32_t i = begin; i < end; ++i) out[order[i]] = rank;
    });
  };
  int32_t n_runs = 0;
  switch (method) {
    case RankMethod::max:
      return share([](int32_t, int32_t end) { return end; });
    case RankMethod::min:
      return share([](int32_t begin, int32_t) { return begin + 1; });
    case RankMethod::average:
      return share([](double begin, double end) { return (begin + 1 + end) / 2; });
    case RankMethod::dense:
      return share([&](int32_t, int32_t) { return ++n_runs; });
    case RankMethod::ordinal:
      for (int32_t i = 0; i < n; ++i) out[order[i]] = i + 1;
  }
}

}  // namespace

template <class Rank>
void rank_columns(const Block& block, RankMethod method, int n_threads, Rank* out,
                  ColumnReport report) {
  const int32_t n = block.n_samples;
  const RowOrder order = natural_order(n);
  n_threads = threads_for(n * block.n_columns, n_threads);
  parallel_chunks(block.n_columns, ColumnLoader::batch_size(block, n_threads), n_threads, [&] {
    return [&, loader = ColumnLoader(block, order), keys = BatchKeys(), sorter = Sorter()](
               int64_t begin, int64_t end) mutable {
      const std::span<const Column> columns = loader.load_range(begin, end);
      uint32_t complete = 0;
      for (int lane = 0; lane < end - begin; ++lane) complete |= !columns[lane].n_missing << lane;
      keys.sort(columns, complete, n);
      for (int64_t index = begin; index < end; ++index) {
        const Column& column = columns[index - begin];
        if (column.n_missing == 0) {
          sorter.sort(column.values, n, column.low, column.high, keys[index - begin]);
          write_ranks(sorter, n, method, out + index * n);
        }
        report.status[index] = column.status;
        report.n_missing[index] = column.n_missing;
      }
    };
  });
}

template void rank_columns(const Block&, RankMethod, int, int64_t*, ColumnReport);
template void rank_columns(const Block&, RankMethod, int, double*, ColumnReport);

}  // namespace ranksieve
