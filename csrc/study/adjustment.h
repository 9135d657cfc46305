// A variant among one trait's people: counted, filtered, and adjusted for the covariates.
#pragma once

#include <vector>

#include "study/variants.h"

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

struct Census {
  // `ones` is the table's column of the people's indicator.
  Census(const Variant& variant, const ScoreTable& table, int ones);

  Verdict verdict(const Filters& filters) const;
  // Of the allele that the stored values count.
  double frequency() const;
  bool has_enough_of_each_genotype() const;

  const Variant& variant;
  double n_people, n_called, n_het, n_hom;
  double mean_copies, mean_het;
};

// The copies d and the heterozygote indicator h, with missing calls at their means. d is made
// orthogonal to the covariates, and h to those and to d, under the people's weights.
class Adjusted {
 public:
  // `basis` holds weight * covariate, for covariates that are orthonormal under the weights and
  // orthogonal to a constant.
  Adjusted(const Census& census, const ScoreTable& table, int weight, Columns basis, bool wants_h);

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
