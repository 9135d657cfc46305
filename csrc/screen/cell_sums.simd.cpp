#include "screen/cell_sums.h"

#include "core/parallel.h"
#include "core/simd.h"

namespace ranksieve {
namespace {

constexpr int kShortVectors = kSliceChannels / kWidth<int16_t>;
constexpr int kLongVectors = kSliceChannels / kWidth<int32_t>;
constexpr int kLastLane = kWidth<int32_t> - 1;
constexpr int kRowsAhead = 24;
// Reading the clock would show beside a shorter column's work.
constexpr int32_t kPollAbove = 1024;

// A slice's channels in 16 bits.
struct ShortSums {
  Vec<int16_t> vectors[kShortVectors];

  static ShortSums of(const ShortSums& sums) { return sums; }
  static ShortSums of(const int16_t* row) {
    ShortSums sums;
    for (int v = 0; v < kShortVectors; ++v) sums.vectors[v] = load(row + v * kWidth<int16_t>);
    return sums;
  }
  void operator+=(const ShortSums& other) {
    for (int v = 0; v < kShortVectors; ++v) vectors[v] += other.vectors[v];
  }
};

// The same in 32 bits: the even channels and then the odd ones, as shifts give them.
struct LongSums {
  Vec<int32_t> vectors[kLongVectors];

  static LongSums of(const ShortSums& narrow) {
    LongSums sums;
    for (int v = 0; v < kShortVectors; ++v) {
      const auto pairs = (Vec<int32_t>)narrow.vectors[v];
      sums.vectors[v] = pairs << 16 >> 16;
      sums.vectors[kShortVectors + v] = pairs >> 16;
    }
    return sums;
  }
  static LongSums of(const LongSums& wide) { return wide; }
  void operator+=(const LongSums& other) {
    for (int v = 0; v < kLongVectors; ++v) vectors[v] += other.vectors[v];
  }
  void operator-=(const LongSums& other) {
    for (int v = 0; v < kLongVectors; ++v) vectors[v] -= other.vectors[v];
  }
  static LongSums of_count(int32_t count) {
    LongSums sums{};
    sums.vectors[kLongVectors - 1][kLastLane] = count;
    return sums;
  }
};

// Returns the sums, and leaves zeros.
template <class Sums>
[[gnu::always_inline]] inline Sums emptied(Sums& sums) {
  Sums taken;
  for (unsigned v = 0; v < sizeof sums / kVectorBytes; ++v) {
    taken.vectors[v] = sums.vectors[v];
    sums.vectors[v] ^= sums.vectors[v];
  }
  return taken;
}

// One resolution's chi-square in each channel.
struct Squares {
  Vec<float> vectors[kLongVectors];
  // Only their last lanes matter. Moving a count out of its vector would take longer.
  Vec<int32_t> entry_counts;
  // Negated and unsigned, so that the fewest rows are the largest, and an empty entry the least.
  Vec<uint32_t> minus_least_rows;

  int32_t n_entries() const { return entry_counts[kLastLane]; }
  int32_t least_rows() const { return static_cast<int32_t>(-minus_least_rows[kLastLane]); }

  [[gnu::always_inline]] void add(const LongSums& entry) {
    const Vec<int32_t> counts = entry.vectors[kLongVectors - 1];
    const Vec<float> sizes = __builtin_convertvector(greater(counts, splat(1)), Vec<float>);
    const Vec<float> weight = 1 / splat(sizes[kLastLane]);
    for (int v = 0; v < kLongVectors; ++v) {
      const Vec<float> sum = __builtin_convertvector(entry.vectors[v], Vec<float>);
      vectors[v] += sum * sum * weight;
    }
    entry_counts -= counts > 0;
    minus_least_rows = greater(minus_least_rows, -(Vec<uint32_t>)counts);
  }

  // Writes each version's total over its scores.
  void add_up_scores(int n_scores, int n_versions, float* out) const {
    float parted[kSliceChannels], channels[kSliceChannels];
    __builtin_memcpy(parted, vectors, sizeof parted);
    for (int pair = 0; pair < kSliceChannels / 2; ++pair) {
      channels[2 * pair] = parted[pair];
      channels[2 * pair + 1] = parted[kSliceChannels / 2 + pair];
    }
    const auto add_up = [&](int count) __attribute__((always_inline)) {
      for (int version = 0; version < n_versions; ++version) {
        float total = channels[version * count];
        for (int score = 1; score < count; ++score) total += channels[version * count + score];
        out[version] = total;
      }
    };
    // The usual counts get loops of their own.
    n_scores == 1 ? add_up(1) : n_scores == 3 ? add_up(3) : add_up(n_scores);
  }
};

// The first level whose cells are all small enough for sums of 16 bits.
int first_short_level(const CellTree& tree) {
  for (int level = 0; level < tree.n_levels; ++level) {
    int32_t largest = 0, start = 0;
    for (int32_t cell = 0; cell < tree.n_cells[tree.n_levels - 1]; ++cell) {
      if (tree.closes[cell] > level) continue;
      largest = greater(largest, tree.starts[cell + 1] - start);
      start = tree.starts[cell + 1];
    }
    if (largest <= kRowsPerShortSum) return level;
  }
  return tree.n_levels;
}

// One column's sums in one slice. It takes the finest cells in turn, and carries them up the tree.
// It starts as zeros, and is left so by each slice.
class ColumnSums {
 public:
  void prepare(const CellTree& tree, int32_t n, uint16_t used, int first_short) {
    finest_ = tree.n_levels - 1;
    first_short_ = first_short;
    n_used_ = 0;
    int n_groups[kBinnings] = {};
    for (uint32_t rest = used; rest; rest &= rest - 1) {
      const int bin = __builtin_ctz(rest);
      const uint32_t later = rest & (rest - 1);
      const int next = later ? __builtin_ctz(later) : kRankBins;
      const bool ends_quarter = next / 4 > bin / 4, ends_half = next / 8 > bin / 8;
      bins_[n_used_++] = {static_cast<uint8_t>(bin), ends_quarter, ends_half};
      n_groups[0] += ends_half, n_groups[1] += ends_quarter, ++n_groups[2];
    }
    for (int level = 0; level < tree.n_levels; ++level) {
      for (int binning = 0; binning < kBinnings; ++binning) {
        const bool is_new = n_groups[binning] > (binning ? n_groups[binning - 1] : 1);
        const int64_t n_entries = int64_t{tree.n_cells[level]} * n_groups[binning];
        const bool is_filled = n >= tree.least_rows * n_entries || level + binning == 0;
        is_summed_[level][binning] = is_new && is_filled;
      }
    }
  }

  // The bins in use are numbered from 0.
  int n_used() const { return n_used_; }
  int bin(int number) const { return bins_[number].bin; }

  // Takes some rows of a finest cell, by the number of their bin, and leaves zeros.
  template <class Sums>
  void add_part(Sums* by_bin) {
    LongSums* const open = long_[finest_];
    for (int k = 0, n_used = n_used_; k < n_used; ++k) open[k] += LongSums::of(emptied(by_bin[k]));
  }

  // Ends a finest cell that came in parts.
  void end_cell(const CellTree& tree, int32_t cell) { add_cell(tree, cell, long_[finest_]); }

  // Takes a finest cell whole.
  template <class Sums>
  void add_cell(const CellTree& tree, int32_t cell, Sums* by_bin) {
    close(finest_, by_bin);
    for (int level = finest_ - 1; level >= tree.closes[cell]; --level) {
      level >= first_short_ ? close(level, short_[level]) : close(level, long_[level]);
    }
  }

  void write(const ScoreSlices& y, const CellTree& tree, int32_t slice, int64_t column,
             ChiSquares out) {
    const int32_t first = slice * y.versions_per_slice();
    const int32_t n_versions = lesser(y.versions_per_slice(), y.n_versions - first);
    for (int level = 0; level < tree.n_levels; ++level) {
      for (int binning = 0; binning < kBinnings; ++binning) {
        const int64_t at = (column * tree.n_levels + level) * kBinnings + binning;
        float* const values = out.values + at * y.n_versions;
        if (!is_summed_[level][binning]) {
          if (slice > 0) continue;
          out.df[at] = out.least_rows[at] = 0;
          __builtin_memset(values, 0, y.n_versions * sizeof(float));
          continue;
        }
        Squares& squares = squares_[level][binning];
        out.df[at] = squares.n_entries() - tree.n_cells[level];
        out.least_rows[at] = squares.least_rows();
        squares.add_up_scores(y.n_scores, n_versions, values + first);
        squares = Squares{};
      }
    }
  }

 private:
  struct UsedBin {
    uint8_t bin;
    bool ends_quarter, ends_half;
  };

  void close(int level, ShortSums* cell) {
    if (level > first_short_) return close_into(level, cell, short_[level - 1]);
    close_into(level, cell, level ? long_[level - 1] : nullptr);
  }
  void close(int level, LongSums* cell) {
    close_into(level, cell, level ? long_[level - 1] : nullptr);
  }

  template <class Sums, class Above>
  [[gnu::always_inline]] void close_into(int level, Sums* cell, Above* above) {
    if (n_used_ == kRankBins) return close_bins<true>(level, cell, above);
    close_bins<false>(level, cell, above);
  }

  // Adds a cell to its level's chi-squares and to the cell above it, and empties it.
  template <bool UsesAllBins, class Sums, class Above>
  [[gnu::always_inline]] void close_bins(int level, Sums* cell, Above* above) {
    Squares* const squares = squares_[level];
    const bool* const is_summed = is_summed_[level];
    const int n_used = UsesAllBins ? kRankBins : n_used_;
    if (is_summed[2]) {
      Squares own = squares[2];
      for (int k = 0; k < n_used; ++k) own.add(LongSums::of(cell[k]));
      squares[2] = own;
    }
    const bool has_halves = is_summed[0], has_quarters = is_summed[1];
    Sums quarter{}, half{};
    const auto take = [&](int k, bool ends_quarter, bool ends_half) __attribute__((always_inline)) {
      const Sums sums = emptied(cell[k]);
      if (above) above[k] += Above::of(sums);
      quarter += sums;
      if (!ends_quarter) return;
      if (has_quarters) squares[1].add(LongSums::of(quarter));
      half += emptied(quarter);
      if (!ends_half) return;
      if (has_halves) squares[0].add(LongSums::of(half));
      emptied(half);
    };
    if constexpr (UsesAllBins) {
#pragma GCC unroll 16
      for (int k = 0; k < kRankBins; ++k) take(k, k % 4 == 3, k % 8 == 7);
    } else {
      for (int k = 0; k < n_used; ++k) take(k, bins_[k].ends_quarter, bins_[k].ends_half);
    }
  }

  // By level and bin: the sums so far of the cell that is being read.
  ShortSums short_[kMostLevels][kRankBins];
  LongSums long_[kMostLevels][kRankBins];
  Squares squares_[kMostLevels][kBinnings];
  UsedBin bins_[kRankBins];
  int n_used_, finest_, first_short_;
  bool is_summed_[kMostLevels][kBinnings];
};

// Two columns with so few bins, as genotypes have, share one add for each row.
constexpr int kFewBins = 4;
static_assert(kFewBins * kFewBins == kRankBins);

struct DenseScratch {
  // One spare line a column, so that the columns' bins don't share cache sets.
  typedef ShortSums ByBin[kRankBins + 1];
  ByBin by_bin[kTileColumns], by_pair[kTileColumns / 2];
  ColumnSums columns[kTileColumns];
};

static_assert(sizeof(ColumnSums) <= kBytesPerColumnSums);
constexpr int64_t kDenseZeros = dense_scratch(0).n_zeros,
                  kSparseZeros = sparse_scratch(0, 0).n_zeros;
static_assert(sizeof(DenseScratch) <= kDenseZeros);

int32_t count_slices(const ScoreSlices& y) {
  return (y.n_versions + y.versions_per_slice() - 1) / y.versions_per_slice();
}

typedef uint8_t TileRow __attribute__((vector_size(kTileColumns), aligned(1), may_alias));
typedef uint16_t TilePairs __attribute__((vector_size(kTileColumns), aligned(1), may_alias));
typedef uint8_t PairRow __attribute__((vector_size(kTileColumns / 2), aligned(1), may_alias));

// Puts a tile's rows in the order of the cells, with each bin's number in place of the bin.
// With `in_pairs`, two columns' numbers share a byte.
void arrange_rows(const TileRow* tile, int64_t n, const int32_t* position_of,
                  const ColumnSums* columns, bool in_pairs, uint8_t* out) {
  // A bin's number counts the later bins in use that it reaches.
  TileRow edges[kRankBins - 1];
  int most_used = 1, least_used = kRankBins;
  for (int c = 0; c < kTileColumns; ++c) {
    const int n_used = columns[c].n_used();
    most_used = greater(most_used, n_used);
    least_used = lesser(least_used, n_used);
    for (int k = 1; k < kRankBins; ++k)
      edges[k - 1][c] = k < n_used ? columns[c].bin(k) : kRankBins;
  }
  const auto numbers_at = [&](int64_t sample, int n_edges) __attribute__((always_inline)) {
    const TileRow bins = tile[sample] % kRankBins;
    TileRow numbers{};
    for (int k = 0; k < n_edges; ++k) numbers -= (TileRow)(bins >= edges[k]);
    return numbers;
  };
  for (int64_t sample = 0; sample < n; ++sample) {
    if (in_pairs) {
      const auto pairs = (TilePairs)numbers_at(sample, kFewBins - 1);
      reinterpret_cast<PairRow*>(out)[position_of[sample]] =
          __builtin_convertvector(pairs * kFewBins + (pairs >> 8), PairRow);
    } else {
      reinterpret_cast<TileRow*>(out)[position_of[sample]] =
          least_used == kRankBins ? tile[sample] % kRankBins : numbers_at(sample, most_used - 1);
    }
  }
}

// The hot loop: a load, an add and a store for each value. A row's scores stay in registers for
// all the columns, whose sums are independent, so that none waits for the store before it.
template <int Columns>
void add_rows(const int16_t* scores, const uint8_t* numbers, int64_t begin, int64_t end,
              DenseScratch::ByBin* sums) {
  for (int64_t position = begin; position < end; ++position) {
    __builtin_prefetch(scores + (position + kRowsAhead) * kSliceChannels);
    const ShortSums row = ShortSums::of(scores + position * kSliceChannels);
#pragma GCC unroll 2
    for (int first = 0; first < Columns; first += 8) {
      // A load for each byte would compete with the vectors' loads.
      uint64_t word;
      __builtin_memcpy(&word, numbers + position * Columns + first, sizeof word);
#pragma GCC unroll 8
      for (int c = 0; c < 8; ++c) {
        const uint64_t shifted = c ? word >> (8 * c - 6) : word << 6;
        const uint64_t offset = shifted & (kRankBins - 1) * sizeof(ShortSums);
        *reinterpret_cast<ShortSums*>(reinterpret_cast<char*>(sums[first + c]) + offset) += row;
      }
    }
  }
}

// Moves the sums by two columns' bins to the sums by each one's own.
void split_pairs(DenseScratch& scratch) {
  for (int pair = 0; pair < kTileColumns / 2; ++pair) {
    const int n_first = scratch.columns[2 * pair].n_used();
    ShortSums of_second[kFewBins] = {};
    for (int first = 0; first < greater(n_first, 1); ++first) {
      ShortSums of_first{};
#pragma GCC unroll 4
      for (int second = 0; second < kFewBins; ++second) {
        const ShortSums sums = emptied(scratch.by_pair[pair][first * kFewBins + second]);
        of_first += sums;
        of_second[second] += sums;
      }
      scratch.by_bin[2 * pair][first] = of_first;
    }
#pragma GCC unroll 4
    for (int second = 0; second < kFewBins; ++second) {
      scratch.by_bin[2 * pair + 1][second] = of_second[second];
    }
  }
}

// The finest cells, cut so that each piece's scores fit the cache.
struct Pieces {
  int32_t count = 0, starts[kMostPieces + 1], cell_of[kMostPieces];

  Pieces(const CellTree& tree, int32_t n) {
    const int64_t longest = greater(2048, n / kMostCells + 1);
    for (int32_t cell = 0; cell < tree.n_cells[tree.n_levels - 1]; ++cell) {
      for (int64_t start = tree.starts[cell]; start < tree.starts[cell + 1]; start += longest) {
        starts[count] = static_cast<int32_t>(start);
        cell_of[count++] = cell;
      }
    }
    starts[count] = n;
  }
};

// A sparse column's positions, in a run for each piece and bin.
struct Runs {
  const int32_t *positions, *starts;
  int bin_of_zeros;
};

// Sorts a column's stored values by counting. `keys` is scratch space, a value each.
Runs sort_into_runs(SparseBins columns, int64_t column, const ColumnSums& sums,
                    const int32_t* position_of, const uint8_t* piece_of, int32_t n_pieces,
                    int32_t* keys, int32_t* positions, int32_t* starts) {
  const int n_used = sums.n_used();
  uint8_t number_of[kRankBins] = {};
  for (int k = 0; k < n_used; ++k) number_of[sums.bin(k)] = static_cast<uint8_t>(k);
  const int64_t first = columns.starts[column], count = columns.starts[column + 1] - first;
  const int32_t* const samples = columns.samples + first;
  const uint8_t* const bins = columns.bins + first;
  const int32_t n_runs = n_pieces * greater(n_used, 1);
  for (int32_t run = 0; run <= n_runs; ++run) starts[run] = 0;
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = piece_of[samples[i]] * n_used + number_of[bins[i] % kRankBins];
    ++starts[keys[i]];
  }
  for (int32_t run = 1; run <= n_runs; ++run) starts[run] += starts[run - 1];
  for (int64_t i = 0; i < count; ++i) positions[--starts[keys[i]]] = position_of[samples[i]];
  return {positions, starts, number_of[columns.zero_bins[column] % kRankBins]};
}

LongSums sum_of_rows(const int16_t* scores, const int32_t* positions, int32_t begin, int32_t end) {
  LongSums total{};
  for (int64_t start = begin; start < end; start += kRowsPerShortSum) {
    ShortSums sums{};
    for (int64_t i = start, last = lesser<int64_t>(start + kRowsPerShortSum, end); i < last; ++i) {
      sums += ShortSums::of(scores + int64_t{positions[i]} * kSliceChannels);
    }
    total += LongSums::of(sums);
  }
  return total;
}

}  // namespace

template <>
void sum_dense_tile<kIsa>(const ScoreSlices& y, const CellTree& tree, DenseBins columns,
                          int64_t begin, int64_t end, uint8_t* bytes, ChiSquares out) {
  DenseScratch& scratch = *reinterpret_cast<DenseScratch*>(bytes);
  const int64_t n = y.n, count = end - begin;
  const int first_short = first_short_level(tree);
  bool in_pairs = true;
  for (int c = 0; c < kTileColumns; ++c) {
    scratch.columns[c].prepare(tree, y.n, c < count ? columns.used[begin + c] : 1, first_short);
    in_pairs &= scratch.columns[c].n_used() <= kFewBins;
  }
  uint8_t* const numbers = bytes + kDenseZeros;
  const auto* const tile = reinterpret_cast<const TileRow*>(columns.tiles + begin * n);
  arrange_rows(tile, n, tree.position_of, scratch.columns, in_pairs, numbers);

  for (int32_t slice = 0; slice < count_slices(y); ++slice) {
    if (slice > 0 && n > kPollAbove) poll_interrupt();
    const int16_t* const scores = y.values + slice * n * kSliceChannels;
    const auto add_run = [&](int64_t first, int64_t last) {
      if (in_pairs) {
        add_rows<kTileColumns / 2>(scores, numbers, first, last, scratch.by_pair);
        split_pairs(scratch);
      } else {
        add_rows<kTileColumns>(scores, numbers, first, last, scratch.by_bin);
      }
      for (int64_t c = count; c < kTileColumns; ++c) emptied(scratch.by_bin[c][0]);
    };
    for (int32_t cell = 0; cell < tree.n_cells[tree.n_levels - 1]; ++cell) {
      const int64_t first = tree.starts[cell], last = tree.starts[cell + 1];
      if (last - first <= kRowsPerShortSum) {
        add_run(first, last);
        for (int c = 0; c < count; ++c) scratch.columns[c].add_cell(tree, cell, scratch.by_bin[c]);
        continue;
      }
      for (int64_t start = first; start < last; start += kRowsPerShortSum) {
        add_run(start, lesser(start + kRowsPerShortSum, last));
        for (int c = 0; c < count; ++c) scratch.columns[c].add_part(scratch.by_bin[c]);
      }
      for (int c = 0; c < count; ++c) scratch.columns[c].end_cell(tree, cell);
    }
    for (int c = 0; c < count; ++c) scratch.columns[c].write(y, tree, slice, begin + c, out);
  }
}

template <>
void sum_sparse_columns<kIsa>(const ScoreSlices& y, const CellTree& tree, SparseBins columns,
                              int64_t begin, int64_t end, uint8_t* bytes, ChiSquares out) {
  ColumnSums* const sums = reinterpret_cast<ColumnSums*>(bytes);
  const int64_t n = y.n, count = end - begin;
  const Pieces pieces(tree, y.n);
  int32_t* const keys = reinterpret_cast<int32_t*>(bytes + kSparseZeros);
  uint8_t* const piece_of = reinterpret_cast<uint8_t*>(keys + n);
  uint8_t* const piece_at = piece_of + n;
  for (int32_t piece = 0; piece < pieces.count; ++piece) {
    const int32_t start = pieces.starts[piece];
    __builtin_memset(piece_at + start, piece, pieces.starts[piece + 1] - start);
  }
  const int32_t* const position_of = tree.position_of;
  for (int64_t sample = 0; sample < n; ++sample) piece_of[sample] = piece_at[position_of[sample]];

  Runs runs[kSparseColumns];
  int32_t* free = keys + 2 * n;
  for (int64_t c = 0; c < count; ++c) {
    const int64_t column = begin + c;
    sums[c].prepare(tree, y.n, columns.used[column], tree.n_levels);
    int32_t* const starts = free + (columns.starts[column + 1] - columns.starts[column]);
    runs[c] = sort_into_runs(columns, column, sums[c], position_of, piece_of, pieces.count, keys,
                             free, starts);
    free = starts + pieces.count * greater(sums[c].n_used(), 1) + 1;
  }

  for (int32_t slice = 0; slice < count_slices(y); ++slice) {
    if (slice > 0 && n > kPollAbove) poll_interrupt();
    const int16_t* const scores = y.values + slice * n * kSliceChannels;
    for (int32_t piece = 0; piece < pieces.count; ++piece) {
      const int32_t cell = pieces.cell_of[piece];
      const bool starts_cell = pieces.starts[piece] == tree.starts[cell];
      const bool ends_cell = pieces.starts[piece + 1] == tree.starts[cell + 1];
      const int64_t next = pieces.starts[piece + 1];
      const int64_t rows_each = (next - pieces.starts[piece]) / count + 1;
      for (int64_t c = 0; c < count; ++c) {
        // Each column fetches a share of the next piece, whose rows would come in no order.
        for (int64_t row = next + c * rows_each; row < next + (c + 1) * rows_each; ++row) {
          __builtin_prefetch(scores + row * kSliceChannels, 0, 2);
        }
        // A cell's scores sum to 0, so the zeros add what the stored values leave.
        LongSums by_bin[kRankBins];
        LongSums zeros = LongSums::of_count(pieces.starts[piece + 1] - pieces.starts[piece]);
        const int n_used = sums[c].n_used();
        const int32_t* const starts = runs[c].starts + piece * n_used;
        for (int k = 0; k < n_used; ++k) {
          if (k == runs[c].bin_of_zeros) continue;
          by_bin[k] = sum_of_rows(scores, runs[c].positions, starts[k], starts[k + 1]);
          zeros -= by_bin[k];
        }
        by_bin[runs[c].bin_of_zeros] = zeros;
        if (starts_cell && ends_cell) {
          sums[c].add_cell(tree, cell, by_bin);
          continue;
        }
        sums[c].add_part(by_bin);
        if (ends_cell) sums[c].end_cell(tree, cell);
      }
    }
    for (int64_t c = 0; c < count; ++c) sums[c].write(y, tree, slice, begin + c, out);
  }
}

}  // namespace ranksieve
