#include "foci/neighbor_lists.h"

#include <cmath>

#include "core/parallel.h"

namespace ranksieve {
namespace {

// The cells nearest to one cell after another, in the tree's order.
class NearestCells {
 public:
  NearestCells(const KdTree& tree, int32_t count) : tree_(tree), count_(count) {}

  // Up to `count` other cells, nearest first. Ties keep the traversal's order.
  std::span<const NearCell> find(int32_t cell) {
    // The previous cell is close by, so a little more than its radius is usually enough.
    if (!(radius_ > 0 && collect(cell, radius_ * 1.3))) collect(cell, kInfinity);

    distances_.resize(found_.size());
    for (size_t i = 0; i < found_.size(); ++i) distances_[i] = std::sqrt(found_[i].distance);
    const auto n_found = static_cast<int32_t>(found_.size());
    sorter_.sort(distances_.data(), n_found, 0, std::sqrt(radius_));
    nearest_.resize(n_found);
    for (int32_t i = 0; i < n_found; ++i) nearest_[i] = found_[sorter_.order()[i]];
    // The roots spread the sort's keys evenly but can merge close distances; this pass is exact.
    for (int32_t i = 1; i < n_found; ++i) {
      for (int32_t j = i; j > 0 && nearest_[j].distance < nearest_[j - 1].distance; --j) {
        std::swap(nearest_[j], nearest_[j - 1]);
      }
    }
    if (n_found > count_) nearest_.resize(count_);
    if (!nearest_.empty()) radius_ = nearest_.back().distance;
    return nearest_;
  }

 private:
  bool collect(int32_t cell, double radius) {
    radius_ = radius;
    found_.clear();
    size_t trim_at = 2 * count_;
    tree_.search(
        cell, [&] { return radius_; },
        [&](int32_t other, double distance) {
          found_.push_back({distance, other});
          if (found_.size() < trim_at) return;
          trim();
          trim_at = std::max(trim_at, 2 * found_.size());
        });
    if (radius_ == kInfinity) {
      radius_ = 0;
      for (const NearCell& near : found_) radius_ = std::max(radius_, near.distance);
    }
    return std::ssize(found_) >= std::min(count_, tree_.size() - 1);
  }

  // Keeps the order of discovery, which is what makes the order of ties independent of the radius.
  void trim() {
    distances_.resize(found_.size());
    for (size_t i = 0; i < found_.size(); ++i) distances_[i] = found_[i].distance;
    std::nth_element(distances_.begin(), distances_.begin() + count_ - 1, distances_.end());
    radius_ = distances_[count_ - 1];
    std::erase_if(found_, [&](const NearCell& near) { return near.distance > radius_; });
  }

  const KdTree& tree_;
  int32_t count_;
  double radius_ = 0;
  std::vector<NearCell> found_, nearest_;
  std::vector<double> distances_;
  Sorter sorter_;
};

template <class Use>
void for_each_cell_list(const KdTree& tree, int32_t count, int n_threads, Use use) {
  n_threads = threads_for(int64_t{tree.size()} * count, n_threads);
  parallel_chunks(tree.size(), 64, n_threads, [&] {
    return [&, nearest = NearestCells(tree, count)](int32_t begin, int32_t end) mutable {
      for (int32_t cell = begin; cell < end; ++cell) {
        poll_interrupt();
        use(cell, nearest.find(cell));
      }
    };
  });
}

}  // namespace

CellLists::CellLists(const Space& space, int32_t length, int n_threads)
    : length_(length), entries_(int64_t{space.cells.size()} * (length + 1)) {
  for_each_cell_list(space.tree, length + 1, n_threads, [&](int32_t cell, auto nearest) {
    const double horizon = std::ssize(nearest) > length ? nearest[length].distance : kInfinity;
    NearCell* const out = &entries_[int64_t{cell} * (length + 1)];
    for (int32_t i = 0; i <= length; ++i) {
      const bool is_listed = i < std::ssize(nearest) && nearest[i].distance < horizon;
      out[i] = is_listed ? nearest[i] : NearCell{horizon, -1};
    }
  });
}

RowLists::RowLists(const Space& space, const Response& y, int32_t length, int n_threads)
    : length_(length), tags_hold_ranks_(y.size() <= kMaxRowsWithRanks) {
  const auto tag_of = [&](uint32_t row) {
    return row << kRowShift | (tags_hold_ranks_ ? (y.ranks[row] - 1u) << kRankShift : 0);
  };
  // The screen prefetches the list after the last.
  entries_.reserve((int64_t{space.n_rows()} + 1) * (length + 1));
  for_each_cell_list(space.tree, length + 1, n_threads, [&](int32_t cell, auto nearest) {
    const Span own = space.cells.span(cell);
    for (int32_t row = own.begin; row < own.end; ++row) {
      ListEntry* out = entries_.data() + int64_t{row} * (length + 1);
      ListEntry* const end = out + length + 1;
      const auto append = [&](Span rows, double distance) {
        for (int32_t other = rows.begin; other < rows.end && out != end; ++other) {
          if (other != row)
            *out++ = {std::max(static_cast<float>(distance), kLeastListed), tag_of(other)};
        }
      };
      append(own, 0);
      for (const NearCell& near : nearest) {
        if (out == end) break;
        append(space.cells.span(near.cell), near.distance);
      }
      std::fill(out, end, ListEntry{kUnreachable, tag_of(row)});
    }
  });
}

}  // namespace ranksieve
