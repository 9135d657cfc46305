#include "foci/genotype_counts.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

using Words = Vec<uint32_t>;
constexpr int kWordsPerRow = kGenotypeLanes / 4;
constexpr int kSums = kGenotypeLevels * kGenotypeLanes;

// A gap with c of a group's m rows at or below it lies between c (m - c) of the group's pairs. So
// the sum of their rank differences is m sum(gap c) - sum(gap c^2).
struct RunSums {
  alignas(64) uint32_t count[kSums], first[kSums], second[kSums];
};

// `codes` starts at the run's first row.
void sum_run(const uint8_t* codes, const uint32_t* gaps, int32_t begin, const RowRun& run,
             RunSums& sums) {
  for (int byte = 0; byte < 4; ++byte) {
    for (int word = 0; word < kWordsPerRow; word += kWidth<uint32_t>) {
      Words count[kGenotypeLevels] = {}, first[kGenotypeLevels] = {}, second[kGenotypeLevels] = {};
      const auto count_row = [&](int64_t row) {
        const Words code =
            (Words)load(codes + (row - begin) * kGenotypeLanes + 4 * word) >> (8 * byte);
        count[1] += code & 1;
        count[2] += code >> 1 & 1;
        count[0] = static_cast<uint32_t>(row + 1 - begin) - count[1] - count[2];
      };
      if (run.span == 0) {
        for (int32_t row = begin; row < run.end; ++row) count_row(row);
      } else {
        for (int32_t row = begin; row < run.end; ++row) {
          count_row(row);
          for (int level = 0; level < kGenotypeLevels; ++level) {
            const Words weighted = count[level] * gaps[row];
            first[level] += weighted;
            second[level] += weighted * count[level];
          }
        }
      }
      for (int level = 0; level < kGenotypeLevels; ++level) {
        const int slot = level * kGenotypeLanes + byte * kWordsPerRow + word;
        store(sums.count + slot, count[level]);
        store(sums.first + slot, first[level]);
        store(sums.second + slot, second[level]);
      }
    }
  }
}

}  // namespace

template <>
void count_genotypes<kIsa>(const uint8_t* codes, const int32_t* rows, const uint32_t* gaps,
                           const RowRun* runs, int64_t n_runs, CellCounts* counts, double* losses) {
  // Per group of the current cell: its rows so far, their summed loss against a row at the current
  // rank, and their summed loss among themselves.
  alignas(64) double size[kSums] = {}, against_next[kSums] = {}, among[kSums] = {};
  alignas(64) double loss[kSums] = {};
  alignas(64) uint8_t gathered[kMaxRunRows * kGenotypeLanes];
  RunSums sums;
  int32_t begin = 0;
  for (const RowRun* run = runs; run != runs + n_runs; begin = run++->end) {
    for (int32_t row = begin; rows && row < run->end; ++row) {
      __builtin_memcpy(gathered + (row - begin) * kGenotypeLanes,
                       codes + int64_t{rows[row]} * kGenotypeLanes, kGenotypeLanes);
    }
    sum_run(rows ? gathered : codes + int64_t{begin} * kGenotypeLanes, gaps, begin, *run, sums);
    const double span = run->span;
    for (int i = 0; i < kSums; ++i) {
      const double added = static_cast<int32_t>(sums.count[i]);
      const double first = static_cast<int32_t>(sums.first[i]);
      const double second = static_cast<int32_t>(sums.second[i]);
      among[i] +=
          (added * first - second) + added * against_next[i] + size[i] * (added * span - first);
      against_next[i] += size[i] * span + first;
      size[i] += added;
    }
    if (run->ends_class) {
      for (int i = 0; i < kSums; ++i) against_next[i] = 2 * size[i];
    }
    if (!run->ends_cell) continue;
    for (int level = 0; level < kGenotypeLevels; ++level) {
      for (int slot = 0; slot < kGenotypeLanes; ++slot) {
        counts->by_level[level][slot] = static_cast<int32_t>(size[level * kGenotypeLanes + slot]);
      }
    }
    ++counts;
    for (int i = 0; i < kSums; i += kWidth<double>) {
      store(loss + i, load(loss + i) + load(among + i) / greater(load(size + i) - 1, splat(1.0)));
      store(size + i, splat(0.0));
      store(against_next + i, splat(0.0));
      store(among + i, splat(0.0));
    }
  }
  for (int slot = 0; slot < kGenotypeLanes; ++slot) {
    losses[slot] = loss[slot] + loss[kGenotypeLanes + slot] + loss[2 * kGenotypeLanes + slot];
  }
}

}  // namespace ranksieve
