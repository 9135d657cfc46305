// A variant among one trait's people: counted, filtered, and adjusted for the covariates.
#pragma once

#include <vector>

#include "scores/variant_sums.h"

namespace ranksieve {

// Consecutive columns of the score table.
struct Columns {
  int first = 0, count = 0;
};

// Why a variant was left out.
enum class Verdict { tested, too_many_missing, too_rare, constant, collinear };

struct Filters {
  double least_count = 0, least_frequency = 0, most_missing = 1;
};

// How many copies of a variant's chromosome each sex has. Whatever it is, values run from 0 to 2.
struct Ploidy {
  uint8_t male = 2, female = 2;

  int most() const { return male > female ? male : female; }
};

// Some people, as columns of the score table.
struct Indicators {
  int everybody;
  int males = -1;  // without them, everybody counts with the greater ploidy
  bool adjusts_for_sex = false;
};

struct Census {
  Census(const Variant& variant, Ploidy ploidy, const ScoreTable& table, Indicators people);

  Verdict verdict(const Filters& filters) const;
  // Of the allele that the stored values count.
  double frequency() const;
  // The copies of that allele in one unit of the sums.
  double copies_per_unit() const;
  bool has_haploids() const { return ploidy.male == 1 || ploidy.female == 1; }

  const Variant& variant;
  const Ploidy ploidy;
  double n_people, n_called, n_het, n_hom;
  double mean_copies, mean_het;
  // The called people's alleles, and the share of them that the sums count.
  double n_alleles, counted_share;
  bool can_test_heterozygotes;
};

// The copies d and the heterozygote indicator h, with missing calls at their means. d is made
// orthogonal to the covariates, and h to those and to d, under the people's weights.
class Adjusted {
 public:
  // `basis` holds weight * covariate, for covariates that are orthonormal under the weights and
  // orthogonal to a constant.
  Adjusted(const Census& census, const ScoreTable& table, int weight, Columns basis,
           bool wants_h = true);

  bool has_d() const { return d_squared > 0; }
  bool has_h() const { return h_squared > 0; }
  Verdict why_untestable() const { return d_spread > 0 ? Verdict::collinear : Verdict::constant; }

  // Products with a column, before the covariates are taken out. That step changes nothing for
  // scores that are themselves adjusted.
  double d_dot(int column) const {
    const Variant& v = census_.variant;
    return v.het[column] + 2 * v.hom[column] - census_.mean_copies * called(column);
  }
  double h_dot(int column) const {
    return census_.variant.het[column] - census_.mean_het * called(column) - h_on_d * d_dot(column);
  }

  // Squared lengths; 0 where nothing is left.
  double d_squared = 0, h_squared = 0;
  double h_on_d = 0;
  // d's squared length about its mean.
  double d_spread = 0;

 private:
  double called(int column) const { return table_.total(column) - census_.variant.missing[column]; }

  const Census& census_;
  const ScoreTable& table_;
};

}  // namespace ranksieve
