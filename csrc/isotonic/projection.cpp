#include "isotonic/projection.h"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "core/parallel.h"
#include "rank/batch_keys.h"

namespace ranksieve {
namespace {

constexpr int kLanes = ColumnLoader::kMaxBatch;

// Rows at a time: the sorting network's lanes for short ones, and one if that is work enough.
int rows_at_once(int32_t n) { return n <= BatchKeys::kMaxRows ? kLanes : 1; }

template <class T>
class Projector {
 public:
  explicit Projector(const ProjectionBatch<T>& batch) : batch_(batch) {}

  void operator()(int64_t begin, int64_t end) {
    const int64_t stride = (int64_t{batch_.n} / kLanes + 1) * kLanes;
    double* const values = values_.reserve(stride * (end - begin));
    Column columns[kLanes];
    uint32_t complete = 0;
    for (int lane = 0; lane < end - begin; ++lane) {
      columns[lane] = load(begin + lane, values + lane * stride);
      std::fill(columns[lane].values + batch_.n, values + (lane + 1) * stride, columns[lane].low);
      complete |= !columns[lane].n_missing << lane;
    }
    keys_.sort({columns, static_cast<size_t>(end - begin)}, complete, batch_.n);
    for (int lane = 0; lane < end - begin; ++lane)
      project(begin + lane, columns[lane], keys_[lane]);
  }

 private:
  // The row's kept values. Those that the mask drops count as missing.
  Column load(int64_t row, double* values) const {
    const T* const from = batch_.values + row * batch_.n;
    const bool* const mask = batch_.mask ? batch_.mask + row * batch_.n : nullptr;
    T low = std::numeric_limits<T>::max(), high = -low;
    int32_t count = 0;
    bool is_finite = true;
    for (int32_t i = 0; i < batch_.n; ++i) {
      if (mask && !mask[i]) continue;
      values[count++] = from[i];
      low = std::min(low, from[i]), high = std::max(high, from[i]);
      is_finite &= std::isfinite(from[i]);
    }
    return {values, is_finite ? ColumnStatus::usable : ColumnStatus::infinite, batch_.n - count,
            low, high};
  }

  void project(int64_t row, const Column& column, RoughOrder rough) {
    const int32_t n = batch_.n, count = n - column.n_missing;
    const bool sorts = batch_.kind == Projected::sort;
    T* const out = batch_.out + row * n;
    int32_t* const pools = batch_.pools + row * n * (1 + sorts);
    if (column.status == ColumnStatus::infinite) {
      std::fill_n(out, count, std::numeric_limits<T>::quiet_NaN());
      std::fill_n(pools, n * int64_t{1 + sorts}, kNotFinite);
    } else if (count > 0) {
      sorter_.sort(column.values, count, column.low, column.high, rough);
      const Projection projection{batch_.kind, sorter_.sorted(), count, batch_.k, batch_.strength};
      const int32_t* const order = sorter_.order();
      for (const Pool pool : pool_adjacent_violators(projection)) {
        projection.project(pool, pool.begin, pool.end, [&](int32_t i, double result) {
          out[sorts ? i : order[i]] = static_cast<T>(result);
          pools[order[i]] = pool.begin;
          if (sorts) pools[int64_t{n} + i] = pool.begin;
        });
      }
    }
    if (count == n) return;
    const bool* const mask = batch_.mask + row * n;
    spread(pools, count, mask, kDropped);
    if (!sorts) return spread(out, count, mask, T{0});
    std::fill(out + count, out + n, T{0});
    std::fill_n(pools + n + count, n - count, kDropped);
  }

  std::span<const Pool> pool_adjacent_violators(const Projection projection) {
    Pool* const stack = stack_.reserve(projection.n);
    size_t depth = 0;
    Pool top{0, 1, 0};
    for (int32_t i = 1; i < projection.n; ++i) {
      const Pool next{i, i + 1, 0};
      if (!projection.must_merge(top, next)) {
        stack[depth++] = top;
        top = next;
        continue;
      }
      top = projection.merged(top, next);
      while (depth && projection.must_merge(stack[depth - 1], top)) {
        top = projection.merged(stack[--depth], top);
      }
    }
    stack[depth++] = top;
    return {stack, depth};
  }

  // Moves the first `count` items to the places that the mask keeps.
  template <class Item>
  void spread(Item* items, int32_t count, const bool* mask, Item filler) const {
    for (int32_t i = batch_.n; i-- > 0;) items[i] = mask[i] ? items[--count] : filler;
  }

  const ProjectionBatch<T>& batch_;
  AlignedBuffer<double> values_;
  AlignedBuffer<Pool> stack_;
  BatchKeys keys_;
  Sorter sorter_;
};

struct Total {
  double sum, count;
};

template <class T>
void row_means(const PoolMeans<T>& batch, int64_t row, std::vector<Total>& totals) {
  const T* const values = batch.values + row * batch.n;
  const int32_t *from = batch.from + row * batch.stride, *to = batch.to + row * batch.stride;
  int32_t lowest = 0, highest = 0;
  for (int32_t i = 0; i < batch.n; ++i) {
    lowest = std::min({lowest, from[i], to[i]}), highest = std::max({highest, from[i], to[i]});
  }
  if (lowest < kNotFinite || highest >= batch.n)
    throw std::invalid_argument("there is no such pool");
  totals.assign(highest + 1 - kNotFinite, {});
  Total* const of_pool = totals.data() - kNotFinite;
  for (int32_t i = 0; i < batch.n; ++i) {
    of_pool[from[i]].sum += values[i];
    of_pool[from[i]].count += 1;
  }
  of_pool[kNotFinite].sum = std::numeric_limits<double>::quiet_NaN();
  T* const out = batch.out + row * batch.n;
  for (int32_t i = 0; i < batch.n; ++i) {
    const double mean = of_pool[to[i]].sum / of_pool[to[i]].count;
    const double result = batch.residual ? (values[i] - mean) / batch.strength : mean;
    out[i] = to[i] == kDropped ? T{0} : static_cast<T>(result);
  }
}

}  // namespace

template <class T>
void project_rows(const ProjectionBatch<T>& batch, int n_threads) {
  parallel_chunks(batch.n_rows, rows_at_once(batch.n),
                  threads_for(batch.n_rows * batch.n, n_threads),
                  [&] { return Projector<T>(batch); });
}

template <class T>
void pool_means(const PoolMeans<T>& batch, int n_threads) {
  constexpr int64_t kValuesPerSortedValue = 4;
  n_threads = threads_for(batch.n_rows * batch.n / kValuesPerSortedValue, n_threads);
  parallel_chunks(batch.n_rows, rows_at_once(batch.n), n_threads, [&] {
    return [&, totals = std::vector<Total>()](int64_t begin, int64_t end) mutable {
      for (int64_t row = begin; row < end; ++row) row_means(batch, row, totals);
    };
  });
}

template void project_rows(const ProjectionBatch<float>&, int);
template void project_rows(const ProjectionBatch<double>&, int);
template void pool_means(const PoolMeans<float>&, int);
template void pool_means(const PoolMeans<double>&, int);

}  // namespace ranksieve
