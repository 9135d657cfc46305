#include "study/linear_tests.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "study/genotype_saddlepoint.h"

namespace ranksieve {

QuantitativeTest::QuantitativeTest(Scan& scan, const Cohort& cohort, Matrix scores,
                                   double trait_deviation, std::vector<double> wave_eigenvalues,
                                   bool is_tied, double ratio)
    : Test(cohort, scan.layout().n_rows),
      values_(scores),
      is_tied_(is_tied),
      scores_(scan.add_columns(cohort.people, scores)),
      trait_deviation_(trait_deviation),
      df_(cohort.people.size() - cohort.basis.count - 1.0),
      ratio_(ratio),
      student_(df_ - 1),
      shape_law_(std::move(wave_eigenvalues)) {
  if (scores.count < kFirstWave + kWaves || scores.count > kMostScores) {
    throw std::invalid_argument("a trait has from 8 to 32 scores");
  }
  for (const ScoreTest& test : scan.layout().tests) {
    if (test.score < kLocation || test.score >= scores.count) {
      throw std::invalid_argument("a test has no score");
    }
    varies_[test.score] =
        std::ranges::any_of(scores.column(test.score, cohort.people), std::identity());
  }
  const auto location = scores.column(kLocation, cohort.people);
  for (int score = kLocation; score < scores.count && ratio != 1; ++score) {
    const double* const values = scores.column(score, cohort.people).data();
    on_location_[score] = std::inner_product(location.begin(), location.end(), values, 0.0) / df_;
  }
  on_location_[kLocation] = 1;
}

Verdict QuantitativeTest::run(const Trial& trial) const {
  const Adjusted adjusted(trial.census, trial.table, cohort.indicators.everybody, cohort.basis);
  if (!adjusted.has_d()) return adjusted.why_untestable();
  trial[Field::n] = trial.census.n_called;
  trial[Field::frequency] = trial.census.frequency();
  regress(trial, adjusted);

  // Each score's product with the unit d, and with the unit h.
  double along[2][kMostScores] = {};
  const int df = 1 + adjusted.has_h();
  for (int score = kLocation; score < scores_.count; ++score) {
    const int column = scores_.first + score;
    along[0][score] = adjusted.d_dot(column) / std::sqrt(adjusted.d_squared);
    if (df == 2) along[1][score] = adjusted.h_dot(column) / std::sqrt(adjusted.h_squared);
  }
  // The ratio is the location's, so it applies to each score as far as that follows the location.
  const double excess = along[0][kLocation] * (1 - 1 / std::sqrt(ratio_ * trial.factor));
  for (int score = kLocation; score < scores_.count; ++score) {
    along[0][score] -= excess * on_location_[score];
  }
  GenotypeSaddlepoint saddlepoint(trial, cohort, adjusted, is_tied_);
  const auto share_left = [&](bool is_h, int first, int count) {
    const Matrix scores{values_.column(first, cohort.people).data(), count};
    return saddlepoint.share_left(is_h, scores, {along[is_h] + first, static_cast<size_t>(count)});
  };
  const auto test_score = [&](bool is_h, int score) {
    const double z = along[is_h][score], log_p = log_two_sided(z);
    return saddlepoint.is_due(log_p) ? log_two_sided(z * share_left(is_h, score, 1)) : log_p;
  };
  const auto test_shape = [&] {
    double shape[2];
    for (bool is_h : {false, true}) {
      const double* const waves = along[is_h] + kFirstWave;
      shape[is_h] = std::inner_product(waves, waves + kWaves, waves, 0.0);
    }
    trial[Field::T] = (shape[0] + shape[1] - shape_law_.mean(df)) / trial.census.n_people;
    const double log_p = shape_law_.log_tail(shape[0] + shape[1], df);
    if (!saddlepoint.is_due(log_p)) return log_p;
    for (int is_h = 0; is_h < df; ++is_h) {
      if (shape[is_h] < shape_law_.mean(1)) continue;
      shape[is_h] *= std::pow(share_left(is_h, kFirstWave, kWaves), 2);
    }
    return shape_law_.log_tail(shape[0] + shape[1], df);
  };
  for (const ScoreTest& test : trial.layout.tests) {
    if (test.score == kFirstWave) {
      trial[test.row] = test_shape();
    } else if (varies_[test.score] && test.along_h < df) {
      trial[test.row] = test_score(test.along_h, test.score);
    }
  }
  combine_tests(trial);
  return Verdict::tested;
}

void QuantitativeTest::regress(const Trial& trial, const Adjusted& adjusted) const {
  const double product = adjusted.d_dot(scores_.first + kTrait);
  const double d_squared = adjusted.d_squared * (ratio_ * trial.factor),
               slope = product / d_squared;
  // A perfect fit leaves only rounding, which may be negative.
  const double left = std::max(df_ - slope * product, 1e-12 * df_);
  const double error = std::sqrt(left / (df_ - 1) / d_squared);
  const double unit = trait_deviation_ / trial.census.copies_per_unit();
  trial[Field::beta] = slope * unit;
  trial[Field::standard_error] = error * std::abs(unit);
  trial[Field::p_value] = student_.log_two_sided(slope / error);
}

Projections::Projections(Scan& scan, const Cohort& cohort, Matrix columns)
    : Test(cohort, 1 + columns.count), columns_(scan.add_columns(cohort.people, columns)) {}

Verdict Projections::run(const Trial& trial) const {
  const Adjusted adjusted(trial.census, trial.table, cohort.indicators.everybody, cohort.basis,
                          false);
  if (!adjusted.has_d()) return adjusted.why_untestable();
  const double scale = std::copysign(1 / std::sqrt(adjusted.d_squared), trial.census.variant.unit);
  for (int k = 0; k < columns_.count; ++k) {
    trial[1 + k] = adjusted.d_dot(columns_.first + k) * scale;
  }
  return Verdict::tested;
}

}  // namespace ranksieve
