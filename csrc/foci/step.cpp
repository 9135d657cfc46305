#include "foci/step.h"

#include <cmath>
#include <mutex>

#include "core/bits.h"
#include "core/parallel.h"
#include "foci/cell_search.h"
#include "foci/list_search.h"
#include "neighbors/loss.h"
#include "rank/batch_keys.h"

namespace ranksieve {
namespace {

// python/ranksieve/stats/budget.py counts on these bounds.
constexpr int64_t kListBytes = 128 << 20, kCellListBytes = 32 << 20;
constexpr int64_t kMinCandidatesForLists = 8;
constexpr int64_t kCellListLength = 256;
// Reading the clock would show beside a shorter column's work.
constexpr int32_t kPollAbove = 1024;
// Row lists visit every row of a cell, so they only suit small cells. Between these bounds,
// columns that outrun the lists go to the cells.
constexpr double kMinCrowdingForCells = 4, kMaxCrowdingForLists = 32;
// With fewer rows to a cell, most genotype groups are lone rows, which the lists find faster.
constexpr int32_t kMinRowsPerGenotypeCell = 2;

struct SharedBest {
  double* scores;
  std::mutex mutex;
};

// The size of the cell that a random row is in.
double crowding(const Cells& cells) {
  double sum = 0;
  for (int32_t cell = 0; cell < cells.size(); ++cell) sum += std::pow(cells.span(cell).size(), 2);
  return sum / cells.starts.back();
}

bool fits_screen(const KdTree& tree) {
  return tree.diagonal() < kMaxScreenExtent * kMaxScreenExtent;
}

int32_t row_list_length(int32_t n, const StepOptions& options) {
  const int64_t wanted =
      options.list_length
          ? options.list_length
          : std::min<int64_t>(4 * options.n_candidates, kListBytes / sizeof(ListEntry) / n);
  const int64_t length = std::clamp<int64_t>(std::min<int64_t>(wanted, n - 1), 1, kMaxListLength);
  return static_cast<int32_t>((length + kWalkStep - 1) / kWalkStep * kWalkStep);
}

int32_t cell_list_length(int32_t n_cells, const StepOptions& options) {
  const int64_t wanted =
      options.list_length
          ? options.list_length
          : std::min<int64_t>({kCellListLength, 8 + options.n_candidates / 8,
                               kCellListBytes / int64_t{sizeof(NearCell)} / n_cells});
  return static_cast<int32_t>(std::min<int64_t>(wanted, n_cells - 1));
}

}  // namespace

Step::Step(const Points& base, const Response& y, PermutationTable permutations,
           const StepOptions& options, int n_threads)
    : options_(options),
      space_(Space::of(base, y.ascending)),
      y_(y.reordered(space_.order)),
      permutations_(permutations, y.nominal, space_.order, n_threads) {
  const int32_t n = space_.n_rows(), n_cells = space_.cells.size();
  const auto uses = [&](Algorithm algorithm, bool suits) {
    return options.algorithm == Algorithm::automatic ? suits : options.algorithm == algorithm;
  };
  const double cell_size = crowding(space_.cells);
  const int32_t list_length = row_list_length(n, options);
  const bool has_small_cells =
      n_cells > 1 && cell_size <= std::min(kMaxCrowdingForLists, list_length / 4.0);
  const bool suits_lists = has_small_cells && options.n_candidates >= kMinCandidatesForLists;

  if ((uses(Algorithm::lists, suits_lists) || options.algorithm == Algorithm::matches) &&
      n <= kMaxListedRows && fits_screen(space_.tree)) {
    row_lists_.emplace(space_, y_, list_length, n_threads);
  }
  if (uses(Algorithm::genotypes, n_cells <= n / kMinRowsPerGenotypeCell) &&
      options.ties == Ties::mean && n <= kMaxRunSum) {
    rank_runs_.emplace(space_.cells, y_);
    for (int32_t b = 0; b < permutations_.size(); ++b) {
      poll_interrupt();
      permuted_runs_.emplace_back(space_.cells, permutations_[b]);
    }
  }
  if (uses(Algorithm::matches, !rank_runs_) && row_lists_ && options.ties == Ties::mean) {
    untied_reach_.emplace(*row_lists_, n, n_threads);
    if (!uses(Algorithm::matches, untied_reach_->suits_most_rows(*row_lists_)))
      untied_reach_.reset();
  }
  searches_cells_ = uses(Algorithm::cells, n_cells == 1 || cell_size > kMinCrowdingForCells);
  if (searches_cells_ || rank_runs_) {
    cell_lists_.emplace(space_, cell_list_length(n_cells, options), n_threads);
  }
}

// One thread's scratch space. Each column goes to the first algorithm that takes it: genotypes,
// matches, lists, cells, then a tree of its own.
class Step::Worker {
 public:
  Worker(const Step& step, const Block& block, double* scores, SharedBest& best,
         ColumnReport report)
      : step_(step),
        block_(block),
        scores_(scores),
        best_(best),
        report_(report),
        loader_(block, step.space_.order),
        tile_(block, step.space_.order),
        cells_(step.space_),
        permuted_(step.permutations_) {
    if (step.row_lists_) {
      const bool needs_graphs = step.options_.ties == Ties::random || step.n_permutations();
      lists_.emplace(step.space_, *step.row_lists_, step.y_, needs_graphs);
    }
    if (step.rank_runs_)
      genotypes_.emplace(step.space_, *step.cell_lists_, step.y_, *step.rank_runs_);
    if (step.untied_reach_) {
      matches_.emplace(step.space_, *step.row_lists_, *step.untied_reach_, step.y_,
                       step.n_permutations() > 0);
    }
  }

  void operator()(int64_t begin, int64_t end) {
    const auto count = static_cast<int>(end - begin);
    const uint64_t scored = genotypes_ || matches_ ? score_genotypes(begin, count) : 0;
    int64_t rest[kGenotypeLanes];
    size_t n_rest = 0;
    for (int lane = 0; lane < count; ++lane) {
      if (!(scored >> lane & 1)) rest[n_rest++] = begin + lane;
    }
    const size_t batch = lists_ ? kScreenLanes : ColumnLoader::batch_size(block_, 1);
    for (size_t first = 0; first < n_rest; first += batch) {
      score_batch({rest + first, std::min(batch, n_rest - first)});
    }
  }

 private:
  uint64_t score_genotypes(int64_t first, int count) {
    const uint64_t lanes = tile_.load(first, count, step_.options_.seed);
    if (!lanes) return 0;
    const Scaling scaling = step_.options_.scaling;
    const uint64_t matched = matches_ ? matches_->search(tile_, lanes, scaling) : 0;
    if (genotypes_) genotypes_->count(tile_, step_.permuted_runs_);
    PermutedLosses* const permuted = step_.n_permutations() ? &permuted_ : nullptr;
    for_each_bit(lanes, [&](int lane) {
      permuted_.clear();
      const double loss = genotypes_            ? genotypes_->loss(lane, scaling, permuted)
                          : matched >> lane & 1 ? matches_->loss(lane, permuted)
                                                : NAN;
      if (!std::isnan(loss)) offer_permuted(first + lane);
      scores_[first + lane] = step_.y_.score(loss);
      report_.status[first + lane] =
          std::isnan(loss) ? ColumnStatus::constant : ColumnStatus::usable;
      report_.n_missing[first + lane] = tile_.n_missing(lane);
    });
    return lanes;
  }

  void score_batch(std::span<const int64_t> indices) {
    const StepOptions& options = step_.options_;
    const std::span<Column> columns = loader_.load(indices);
    uint32_t usable = 0;
    for (size_t lane = 0; lane < columns.size(); ++lane) {
      Column& column = columns[lane];
      loader_.fill(column, indices[lane], options.seed);
      loader_.measure(column, options.scaling);
      scores_[indices[lane]] = NAN;
      report_.status[indices[lane]] = column.status;
      report_.n_missing[indices[lane]] = column.n_missing;
      usable |= uint32_t{column.status == ColumnStatus::usable} << lane;
    }

    const Lookahead next(block_, indices.back() + 1, kScreenLanes);
    const uint32_t listed = lists_ ? lists_->search(columns, usable, next) : 0;
    const CellLists* cell_lists = step_.searches_cells_ ? &*step_.cell_lists_ : nullptr;
    const RandomKey key = RandomKey(options.seed).with(kTieDraws).with(step_.space_.tree.dims());
    keys_.sort(columns, usable & ~listed, step_.n_samples());
    for_each_bit(usable, [&](int lane) {
      if (step_.n_samples() > kPollAbove || step_.n_permutations()) poll_interrupt();
      const bool is_listed = listed >> lane & 1;
      const NeighborGraph& graph =
          is_listed ? lists_->graph(lane) : cells_.search(columns[lane], keys_[lane], cell_lists);
      const RandomKey column_key = key.with(block_.first_column + indices[lane]);
      scores_[indices[lane]] =
          step_.y_.score(is_listed && options.ties == Ties::mean
                             ? lists_->mean_loss(lane)
                             : graph_loss(graph, step_.y_, options.ties, column_key));
      if (!step_.n_permutations()) return;
      permuted_.clear();
      permuted_.add_graph(graph);
      offer_permuted(indices[lane]);
    });
  }

  void offer_permuted(int64_t index) {
    if (!step_.n_permutations() ||
        std::ranges::count(step_.options_.selected, block_.first_column + index))
      return;
    std::lock_guard lock(best_.mutex);
    for (int32_t b = 0; b < step_.n_permutations(); ++b) {
      best_.scores[b] = std::max(best_.scores[b], permuted_.score(b));
    }
  }

  const Step& step_;
  const Block& block_;
  double* scores_;
  SharedBest& best_;
  ColumnReport report_;
  ColumnLoader loader_;
  GenotypeTile tile_;
  std::optional<GenotypeSearch> genotypes_;
  std::optional<GenotypeWalk> matches_;
  std::optional<ListSearch> lists_;
  BatchKeys keys_;
  CellSearch cells_;
  PermutedLosses permuted_;
};

void Step::score(const Block& block, int n_threads, double* scores, double* best_permuted,
                 ColumnReport report) const {
  SharedBest best{best_permuted, {}};
  n_threads = threads_for(block.n_samples * block.n_columns, n_threads);
  const int64_t share = (block.n_columns + n_threads - 1) / n_threads;
  // Wide chunks fill genotype tiles, and let the lists fetch one batch while they walk another.
  const bool is_wide = rank_runs_ || (untied_reach_ && block.is_narrow()) ||
                       (row_lists_ && share >= 16 * kGenotypeLanes);
  const int64_t widest = is_wide      ? kGenotypeLanes
                         : row_lists_ ? kScreenLanes
                                      : ColumnLoader::batch_size(block, n_threads);
  parallel_chunks(block.n_columns, std::clamp<int64_t>(share, 1, widest), n_threads,
                  [&] { return Worker(*this, block, scores, best, report); });
}

}  // namespace ranksieve
