#include "study/linear_tests.h"

#include <algorithm>

namespace ranksieve {
namespace {

enum Score { kTrait, kLocation, kSpread, kFirstWave };

}  // namespace

QuantitativeTest::QuantitativeTest(Scan& scan, const Cohort& cohort, Matrix scores,
                                   double trait_deviation, std::vector<double> wave_eigenvalues)
    : Test(cohort, kFields),
      scores_(scan.add_columns(cohort.people, scores)),
      trait_deviation_(trait_deviation),
      df_(cohort.people.size() - cohort.basis.count - 1.0),
      has_spread_(std::ranges::any_of(scores.column(kSpread, cohort.people), std::identity())),
      student_(df_ - 1),
      shape_law_(std::move(wave_eigenvalues)) {}

Verdict QuantitativeTest::run(const Trial& trial) const {
  const Adjusted adjusted(trial.census, trial.table, cohort.ones, cohort.basis, trial.wants_h);
  if (!adjusted.has_d()) return adjusted.why_untestable();
  trial[Field::n] = trial.census.n_called;
  trial[Field::frequency] = trial.census.frequency();
  regress(trial, adjusted);

  const double d_scale = 1 / std::sqrt(adjusted.d_squared);
  const double h_scale = adjusted.has_h() ? 1 / std::sqrt(adjusted.h_squared) : 0;
  const auto along_d = [&](int score) { return adjusted.d_dot(scores_.first + score) * d_scale; };
  const auto along_h = [&](int score) { return adjusted.h_dot(scores_.first + score) * h_scale; };

  trial[Field::p_additive] = log_two_sided(along_d(kLocation));
  if (adjusted.has_h()) trial[Field::p_dominance] = log_two_sided(along_h(kLocation));
  if (has_spread_) trial[Field::p_spread] = log_two_sided(along_d(kSpread));
  double shape = 0;
  for (int wave = kFirstWave; wave < scores_.count; ++wave) {
    shape += along_d(wave) * along_d(wave) + along_h(wave) * along_h(wave);
  }
  const int df = 1 + adjusted.has_h();
  trial[Field::p_shape] = shape_law_.log_tail(shape, df);
  trial[Field::T] = (shape - shape_law_.mean(df)) / trial.census.n_people;
  combine_tests(trial);
  return Verdict::tested;
}

void QuantitativeTest::regress(const Trial& trial, const Adjusted& adjusted) const {
  const double product = adjusted.d_dot(scores_.first + kTrait);
  const double slope = product / adjusted.d_squared;
  // A perfect fit leaves only rounding, which may be negative.
  const double left = std::max(df_ - slope * product, 1e-12 * df_);
  const double error = std::sqrt(left / (df_ - 1) / adjusted.d_squared);
  const double unit = trait_deviation_ / trial.census.variant.unit;
  trial[Field::beta] = slope * unit;
  trial[Field::standard_error] = error * std::abs(unit);
  trial[Field::p_value] = student_.log_two_sided(slope / error);
}

Projections::Projections(Scan& scan, const Cohort& cohort, Matrix columns)
    : Test(cohort, 1 + columns.count), columns_(scan.add_columns(cohort.people, columns)) {}

Verdict Projections::run(const Trial& trial) const {
  const Adjusted adjusted(trial.census, trial.table, cohort.ones, cohort.basis, false);
  if (!adjusted.has_d()) return adjusted.why_untestable();
  const double scale = std::copysign(1 / std::sqrt(adjusted.d_squared), trial.census.variant.unit);
  for (int k = 0; k < columns_.count; ++k) {
    trial[1 + k] = adjusted.d_dot(columns_.first + k) * scale;
  }
  return Verdict::tested;
}

}  // namespace ranksieve
