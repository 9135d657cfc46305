#include "study/adjustment.h"

#include <algorithm>

#include "study/laws.h"

namespace ranksieve {
namespace {

constexpr double kLeastOfEachGenotype = 20;
// What the covariates leave of a column must stand well above the table's rounding.
constexpr double kLeastShareLeft = 1e-5;
// Expected counts of dosages are sums of rounded numbers.
constexpr double kSlack = 1e-6;

}  // namespace

Census::Census(const Variant& variant, Ploidy ploidy, const ScoreTable& table, Indicators people)
    : variant(variant),
      ploidy(variant.is_genotype ? ploidy : Ploidy{}),
      n_people(table.total(people.everybody)),
      n_called(n_people - variant.missing[people.everybody]),
      n_het(variant.het[people.everybody]),
      n_hom(variant.hom[people.everybody]),
      mean_copies((n_het + 2 * n_hom) / std::max(n_called, 1.0)),
      mean_het(n_het / std::max(n_called, 1.0)),
      n_alleles(ploidy.most() * n_called),
      counted_share(mean_copies / 2) {
  const bool follows_sex = ploidy.male != ploidy.female;
  if (const int males = people.males; follows_sex && males >= 0) {
    const int excess = ploidy.male - ploidy.female;
    n_alleles = ploidy.female * n_called + excess * (table.total(males) - variant.missing[males]);
    const double counted = ploidy.female * (n_het / 2 + n_hom) +
                           excess * (variant.het[males] / 2 + variant.hom[males]);
    counted_share = counted / std::max(n_alleles, 1.0);
  }
  // Where one sex is haploid, being heterozygous tells a person's sex.
  can_test_heterozygotes =
      variant.is_genotype && ploidy.most() == 2 && (!follows_sex || people.adjusts_for_sex) &&
      std::min({n_het, n_hom, n_called - n_het - n_hom}) + kSlack >= kLeastOfEachGenotype;
}

Verdict Census::verdict(const Filters& filters) const {
  if (n_people - n_called > filters.most_missing * n_people + kSlack) {
    return Verdict::too_many_missing;
  }
  const double minor = std::min(counted_share, 1 - counted_share) * n_alleles;
  const double least = std::max(filters.least_count, filters.least_frequency * n_alleles);
  return variant.is_genotype && minor + kSlack < least ? Verdict::too_rare : Verdict::tested;
}

double Census::frequency() const {
  return variant.is_genotype ? variant.origin / 2 + variant.unit * counted_share : kNotApplicable;
}

double Census::copies_per_unit() const { return variant.unit * ploidy.most() / 2; }

Adjusted::Adjusted(const Census& census, const ScoreTable& table, int weight, Columns basis,
                   bool wants_h)
    : census_(census), table_(table) {
  const Variant& v = census.variant;
  const double d_mean = census.mean_copies, h_mean = census.mean_het, total = called(weight);
  const double het = v.het[weight], copies = het + 2 * v.hom[weight];
  // Wherever hom is not 0, het is 1 - hom.
  const double het_het = v.het_squared[weight], het_hom = v.hom[weight] - v.hom_squared[weight];
  const double uncentred = het_het + 4 * (het_hom + v.hom_squared[weight]);
  double dd = uncentred - d_mean * (2 * copies - d_mean * total);
  double dh = het_het + 2 * het_hom - d_mean * het - h_mean * (copies - d_mean * total);
  double hh = het_het - h_mean * (2 * het - h_mean * total);
  if (!(dd > 1e-12 * uncentred)) return;
  d_spread = dd;
  const double h_spread = hh;

  const auto take_out = [&](int column, double scale) {
    const double d = d_dot(column), h = h_dot(column);
    dd -= scale * d * d, dh -= scale * d * h, hh -= scale * h * h;
  };
  take_out(weight, 1 / table.total(weight));
  for (int k = 0; k < basis.count; ++k) take_out(basis.first + k, 1);
  if (!(dd > kLeastShareLeft * d_spread)) return;
  d_squared = dd;
  h_on_d = dh / dd;
  hh -= h_on_d * dh;
  if (wants_h && census.can_test_heterozygotes && hh > kLeastShareLeft * h_spread) {
    h_squared = hh;
  }
}

}  // namespace ranksieve
