// Tests of scores that have been adjusted for the covariates by least squares.
#pragma once

#include "study/laws.h"
#include "study/scan.h"

namespace ranksieve {

constexpr int kWaves = 6;

// The additive, dominance, spread and shape tests, and the ordinary regression.
class QuantitativeTest : public Test {
 public:
  // The scores are the trait, its location and spread scores, each of variance 1, and then the
  // waves, each times the root of its weight. `trait_deviation` gives the first its units back.
  // A spread score of zeros gets no test. Among relatives, d's products with the first two have
  // `ratio` times the variance that its length implies.
  QuantitativeTest(Scan& scan, const Cohort& cohort, Matrix scores, double trait_deviation,
                   std::vector<double> wave_eigenvalues, bool is_tied, double ratio);
  Verdict run(const Trial& trial) const override;

 private:
  void regress(const Trial& trial, const Adjusted& adjusted) const;

  const Matrix values_;
  const bool is_tied_;
  const Columns scores_;
  const double trait_deviation_, df_, ratio_;
  const bool has_spread_;
  const StudentLaw student_;
  const ChiSquareSumLaw shape_law_;
  double on_location_[3 + kWaves] = {};  // each score's slope
};

// After the verdict, a row for each column: its product with the adjusted variant at unit length.
class Projections : public Test {
 public:
  Projections(Scan& scan, const Cohort& cohort, Matrix columns);
  Verdict run(const Trial& trial) const override;

 private:
  const Columns columns_;
};

}  // namespace ranksieve
