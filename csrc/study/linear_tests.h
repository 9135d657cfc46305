// Tests of scores that have been adjusted for the covariates by least squares.
#pragma once

#include "study/laws.h"
#include "study/scan.h"

namespace ranksieve {

// The declared tests, and the ordinary regression.
class QuantitativeTest : public Test {
 public:
  // The scores are the trait, its location, the waves and any others. A wave is scaled
  // by the root of its weight, and the others have variance 1, or are all zeros and get no test.
  // `trait_deviation` gives the first its units back. Among relatives, d's products with the first
  // two have `ratio` times the variance that its length implies.
  QuantitativeTest(Scan& scan, const Cohort& cohort, Matrix scores, double trait_deviation,
                   std::vector<double> wave_eigenvalues, bool is_tied, double ratio);
  Verdict run(const Trial& trial) const override;

 private:
  void regress(const Trial& trial, const Adjusted& adjusted) const;

  static constexpr int kMostScores = 32;

  const Matrix values_;
  const bool is_tied_;
  const Columns scores_;
  const double trait_deviation_, df_, ratio_;
  const StudentLaw student_;
  const ChiSquareSumLaw shape_law_;
  bool varies_[kMostScores] = {};
  double on_location_[kMostScores] = {};  // each score's slope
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
