// Testing each column of a block against several traits, from one set of sums.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "study/adjustment.h"

namespace ranksieve {

// A trait's results for one variant. The p-values are natural logarithms.
enum class Field {
  verdict,
  n,
  frequency,
  beta,
  standard_error,
  p_value,
  p_any,
  p_additive,
  p_dominance,
  p_spread,
  p_shape,
  T,
};
constexpr int kFields = static_cast<int>(Field::T) + 1;

// `count` columns of one value per person, end to end.
struct Matrix {
  const double* values;
  int count;

  std::span<const double> column(int k, People people) const {
    return {values + k * people.size(), people.size()};
  }
};

// Some people, with their covariates.
struct Cohort {
  People people;
  int ones;
  Columns basis;
  Matrix covariates;  // the basis, unrounded
};

// What a test may use, for one variant.
struct Trial {
  const Block& block;
  const ScoreTable& table;
  const Census& census;
  bool wants_h;
  double factor;  // of a mixed model's variance ratio, for this variant
  std::vector<double>& scratch;
  double* out;
  int64_t stride;

  double& operator[](int row) const { return out[row * stride]; }
  double& operator[](Field field) const { return (*this)[static_cast<int>(field)]; }
};

// Sets p_any from the tests that apply.
void combine_tests(const Trial& trial);

class Test {
 public:
  Test(const Cohort& cohort, int n_rows) : cohort(cohort), n_rows(n_rows) {}
  virtual ~Test() = default;
  // Fills the rows that apply, but for the first, which takes the verdict. The rest stay NaN.
  virtual Verdict run(const Trial& trial) const = 0;

  const Cohort cohort;
  const int n_rows;
};

class Scan {
 public:
  // `most_weights` bounds the cohorts and the calls of `add_weights`, together.
  Scan(int32_t n_stored, int most_weights, Filters filters, bool holds_genotypes);

  // What these are given must outlive the scan.
  Cohort add_cohort(People people, Matrix basis);
  Columns add_columns(People people, Matrix columns);
  int add_weights(People people, const double* weights);
  void add_test(std::unique_ptr<Test> test);

  int32_t n_stored() const { return n_stored_; }
  int n_rows() const { return n_rows_; }

  // `out` has the tests' rows, in turn, and a column for each of the block's. `additive_only`, if
  // not null, marks the columns that get no test of their heterozygotes, and `factors` has theirs.
  void run(const Block& block, const bool* additive_only, const double* factors, int n_threads,
           double* out, ColumnReport report);

 private:
  const int32_t n_stored_;
  const int most_weights_;
  const Filters filters_;
  const bool holds_genotypes_;
  int n_weights_ = 0, n_rows_ = 0;
  std::vector<ScoreColumn> columns_;
  std::vector<std::unique_ptr<Test>> tests_;
  std::optional<ScoreTable> table_;
};

}  // namespace ranksieve
