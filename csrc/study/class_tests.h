// Score tests of logistic null models: one for a binary trait, or one per class of a nominal one.
#pragma once

#include "study/scan.h"

namespace ranksieve {

// Among relatives, these stand in for y minus its probability. Their product with d has `ratio`
// times the usual variance, and `unit` turns its slope into a log odds ratio.
struct Decorrelated {
  const double* residuals = nullptr;
  double ratio = 1, unit = 1;
};

class LogisticNull {
 public:
  // `basis` is orthonormal under the model's weights, and orthogonal to a constant.
  LogisticNull(Scan& scan, People people, const double* y, const double* eta, Matrix basis,
               Decorrelated mixed);

  struct Result {
    // NaN where a test doesn't apply.
    double log_p_additive, log_p_dominance, beta, standard_error;
    // The share of the class's variance that the variant explains, beyond chance.
    double explained;
    Verdict verdict;
  };
  Result test(const Trial& trial, bool refits) const;

  double variance() const { return case_share_ * (1 - case_share_); }

 private:
  // A column's product with the adjusted variant: `Adjusted::d_dot` or `h_dot`.
  using Product = double (Adjusted::*)(int) const;
  void write_adjusted(const Trial& trial, const Adjusted& adjusted, Product product,
                      double* out) const;
  double log_p(const Trial& trial, const Adjusted& adjusted, Product product, double variance,
               double ratio) const;

  const People people_;
  const double *const y_, *const eta_;
  const Decorrelated mixed_;
  std::vector<const double*> design_;  // a constant, then the basis
  std::vector<double> constant_, chances_, scores_;
  double case_share_ = 0;
  int weight_, residual_;
  Columns weighted_basis_;
};

class ClassTest : public Test {
 public:
  // With `refits`, a single class's strong effects are estimated again with Firth's penalty.
  ClassTest(const Scan& scan, const Cohort& cohort,
            std::vector<std::unique_ptr<LogisticNull>> classes, bool refits);
  Verdict run(const Trial& trial) const override;

 private:
  const std::vector<std::unique_ptr<LogisticNull>> classes_;
  const bool refits_;
};

}  // namespace ranksieve
