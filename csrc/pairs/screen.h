// Screening all pairs of columns for an interaction, against one value for each person.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "columns/block.h"
#include "pairs/counts.h"
#include "pairs/planes.h"

namespace ranksieve {

struct PairRules {
  // By degrees of freedom, from 1: the chi-square that puts a pair on the shortlist.
  std::array<double, 4> least;
  // Left out are pairs as correlated as `most_r_squared`; and if places are given, those within
  // `reach` that show any correlation.
  const int64_t* places;
  int64_t reach;
  double most_r_squared;
  size_t most_kept;
};

struct Shortlisted {
  int64_t first, second;
  // How far the better test is beyond its chi-square, as a difference of roots.
  double excess;
};

// All that `list_high` needs of a column that is the first of its pairs.
struct RoughTest {
  Centring<float> centring;
  float least[3];
};

class PairScreen {
 public:
  static constexpr int64_t kMostPeople = 8'000'000;

  // `values` have mean 0, one for each of these stored rows. For the first sums they are rounded to
  // levels a fifth of their deviation apart, which moves a z by about 0.08.
  PairScreen(std::span<const int32_t> rows, std::span<const double> values);

  int64_t n_words() const { return (std::ssize(rows_) + 63) / 64; }
  // In the order of the planes' bits.
  const std::vector<int32_t>& rows() const { return rows_; }
  const std::vector<int32_t>& levels() const { return levels_; }

  // Genotypes take the class of their nearest call, and other columns that of their tertile.
  void make_planes(const Block& block, bool is_placed, int n_threads, uint64_t* out) const;
  // Of the pairs whose first has the lower number, from the strongest.
  std::vector<Shortlisted> shortlist(Planes firsts, Planes seconds, const PairRules& rules,
                                     int n_threads) const;
  // The same from pairs that passed the rough test elsewhere, as places in `firsts` and `seconds`.
  std::vector<Shortlisted> shortlist(Planes firsts, Planes seconds, const PairRules& rules,
                                     std::span<const int64_t> pairs, int n_threads) const;
  RoughTest rough_test(const PlaneHeader& header, const std::array<double, 4>& least) const;
  double level_sum() const { return level_sum_; }
  // The kernel's sums, as [first][second][its plane][the second's].
  void sum_levels(Planes firsts, Planes seconds, int n_threads, int32_t* out) const;

 private:
  class Tile;
  class Lists;
  class Strongest;
  // Gets one of `firsts`, a tile of `seconds`, and their totals.
  using Visit = std::function<void(int64_t, const Tile&, const int32_t*)>;
  void visit_tiles(Planes firsts, Planes seconds, bool only_rising, int n_threads,
                   const Visit& visit) const;
  void describe(std::span<const uint8_t> classes, uint64_t* out) const;
  Centring<float> centring(const PlaneHeader& header) const;
  // NaN for a pair that is left out.
  double excess(Planes firsts, int64_t a, Planes seconds, int64_t b, const PairRules& rules) const;

  std::vector<int32_t> rows_, levels_;
  std::vector<double> values_;
  std::vector<LevelRun> runs_;
  Tally everybody_{};
  double level_sum_ = 0, level_squares_ = 0;
  int n_bits_ = 1;
};

}  // namespace ranksieve
