#include "study/class_tests.h"

#include "core/parallel.h"
#include "study/firth.h"
#include "study/laws.h"

namespace ranksieve {
namespace {

// Within this many standard deviations the normal law is as good as the saddlepoint.
constexpr double kNormalRange = 2;
constexpr double kRefittedBelow = 1e-3;
// Up to this |t g| the series' first missing term is below 1e-5 of the sum, so it stands in for a
// pass of exponentials.
constexpr double kSeriesRange = 0.5;

Cumulants series_at(const double (&cumulants)[kCumulants], double t) {
  Cumulants at{};
  double power = 1;  // t^k / k!
  for (int k = 0; k < kCumulants; power *= t / ++k) {
    const double term = cumulants[k] * power;
    at.curvature += term;
    at.slope += term * t / (k + 1);
    at.value += term * t * t / ((k + 1) * (k + 2));
  }
  return at;
}

}  // namespace

LogisticNull::LogisticNull(Scan& scan, People people, const double* y, const double* eta,
                           Matrix basis, Decorrelated mixed)
    : people_(people),
      y_(y),
      eta_(eta),
      mixed_(mixed),
      constant_(people.size(), 1.0),
      chances_(people.size()) {
  const size_t n = people.size();
  scores_.resize((2 + basis.count) * n);
  double *const weights = scores_.data(), *const residuals = weights + n;
  for (size_t i = 0; i < n; ++i) {
    const double p = chances_[i] = 1 / (1 + std::exp(-eta[i]));
    weights[i] = p * (1 - p), residuals[i] = mixed.residuals ? mixed.residuals[i] : y[i] - p;
    case_share_ += y[i] / n;
  }
  design_.push_back(constant_.data());
  for (int k = 0; k < basis.count; ++k) {
    design_.push_back(basis.values + k * n);
    for (size_t i = 0; i < n; ++i) scores_[(2 + k) * n + i] = weights[i] * design_.back()[i];
  }
  weight_ = scan.add_weights(people, weights);
  residual_ = scan.add_columns(people, {residuals, 1}).first;
  weighted_basis_ = scan.add_columns(people, {residuals + n, basis.count});
}

void LogisticNull::write_adjusted(const Trial& trial, const Adjusted& adjusted, Product product,
                                  double* out) const {
  const Census& census = trial.census;
  const Variant& variant = census.variant;
  const bool is_h = product == &Adjusted::h_dot;
  const double of_d = is_h ? -adjusted.h_on_d : 1, of_h = is_h, scale = 1 / variant.unit;
  const uint8_t* const column = trial.block.data + variant.column * trial.block.column_stride;
  const auto centred = [&](double stored) {
    const double copies = (stored - variant.origin) * scale, het = 1 - std::abs(copies - 1);
    const double value = of_d * (copies - census.mean_copies) + of_h * (het - census.mean_het);
    return std::isnan(stored) ? 0 : value;
  };
  if (trial.block.element == Element::bed) {
    const double by_code[] = {centred(2), 0, centred(1), centred(0)};
    for (size_t i = 0; i < people_.size(); ++i) out[i] = by_code[bed_code(column, people_[i])];
  } else {
    with_value_reader(trial.block, [&](auto value_at) {
      for (size_t i = 0; i < people_.size(); ++i) out[i] = centred(value_at(column, people_[i]));
    });
  }
  std::vector<double> coefficients{-(adjusted.*product)(weight_) / trial.table.total(weight_)};
  for (int k = 0; k < weighted_basis_.count; ++k) {
    coefficients.push_back(-(adjusted.*product)(weighted_basis_.first + k));
  }
  const Design design{design_.data(), static_cast<int>(design_.size()), std::ssize(people_)};
  RANKSIEVE_DISPATCH(add_combination)(design, coefficients.data(), out, out);
}

double LogisticNull::log_p(const Trial& trial, const Adjusted& adjusted, Product product,
                           double variance, double ratio) const {
  const double score = std::abs((adjusted.*product)(residual_)) / std::sqrt(ratio);
  const double z = score / std::sqrt(variance);
  if (z <= kNormalRange) return log_two_sided(z);

  poll_interrupt();
  const int64_t n = people_.size();
  trial.scratch.resize(2 * n);
  double* const g = trial.scratch.data();
  write_adjusted(trial, adjusted, product, g);
  const auto sums_at = [&](double t) {
    double sums[3];
    RANKSIEVE_DISPATCH(tilted_sums)(eta_, g, n, t, sums);
    return Cumulants{sums[0], sums[1], sums[2]};
  };
  double cumulants[kCumulants];
  const double largest = RANKSIEVE_DISPATCH(score_cumulants)(chances_.data(), g, n, cumulants);
  std::optional<Cumulants> null;
  const auto centred_at = [&](double t) {
    if (std::abs(t) * largest <= kSeriesRange) return series_at(cumulants, t);
    if (!null) null = sums_at(0);
    const Cumulants at = sums_at(t);
    return Cumulants{at.value - null->value - t * null->slope, at.slope - null->slope,
                     at.curvature};
  };
  const auto tail = [&](double side) {
    return log_normal_tail(upper_deviate(score, variance, [&](double t) {
      Cumulants at = centred_at(side * t);
      at.slope *= side;
      return at;
    }));
  };
  return std::min(log_sum(tail(1), tail(-1)), 0.0);
}

LogisticNull::Result LogisticNull::test(const Trial& trial, bool refits) const {
  const Adjusted adjusted(trial.census, trial.table, weight_, weighted_basis_);
  Result result{kNotApplicable, kNotApplicable, kNotApplicable, kNotApplicable, 0, Verdict::tested};
  if (!adjusted.has_d()) {
    result.verdict = adjusted.why_untestable();
    return result;
  }
  const double score = adjusted.d_dot(residual_), ratio = mixed_.ratio * trial.factor;
  const double variance = adjusted.d_squared * ratio;
  Estimate estimate{mixed_.unit * score / variance, mixed_.unit / std::sqrt(variance)};
  result.explained = score * (score / variance) - 1;
  if (adjusted.has_h()) {
    result.explained += std::pow(adjusted.h_dot(residual_), 2) / adjusted.h_squared - 1;
    result.log_p_dominance = log_p(trial, adjusted, &Adjusted::h_dot, adjusted.h_squared, 1);
  }
  result.explained /= trial.census.n_people;
  result.log_p_additive = log_p(trial, adjusted, &Adjusted::d_dot, adjusted.d_squared, ratio);

  if (refits && !mixed_.residuals && result.log_p_additive < std::log(kRefittedBelow)) {
    // The saddlepoint has left the adjusted copies in the first half of the scratch space.
    const int64_t n = people_.size();
    std::vector<const double*> columns = design_;
    columns.push_back(trial.scratch.data());
    const Design design{columns.data(), static_cast<int>(columns.size()), n};
    estimate = fit_firth(design, eta_, y_, trial.scratch.data() + n)
                   .value_or(Estimate{kNotApplicable, kNotApplicable});
  }
  result.beta = estimate.value / trial.census.copies_per_unit();
  result.standard_error = estimate.standard_error / std::abs(trial.census.copies_per_unit());
  return result;
}

ClassTest::ClassTest(const Scan& scan, const Cohort& cohort,
                     std::vector<std::unique_ptr<LogisticNull>> classes, bool refits)
    : Test(cohort, scan.layout().n_rows), classes_(std::move(classes)), refits_(refits) {}

Verdict ClassTest::run(const Trial& trial) const {
  const bool is_binary = classes_.size() == 1;
  CauchyCombination additive, dominance;
  LogisticNull::Result result{};
  double explained = 0, variance = 0;
  for (const auto& null : classes_) {
    result = null->test(trial, refits_ && is_binary);
    additive.add(result.log_p_additive, 1);
    dominance.add(result.log_p_dominance, 1);
    explained += null->variance() * result.explained;
    variance += null->variance();
  }
  if (std::isnan(additive.log_p())) return result.verdict;

  trial[Field::n] = trial.census.n_called;
  trial[Field::frequency] = trial.census.frequency();
  if (is_binary) {
    trial[Field::beta] = result.beta;
    trial[Field::standard_error] = result.standard_error;
  }
  const double log_p[] = {is_binary ? result.log_p_additive : additive.log_p(),
                          is_binary ? result.log_p_dominance : dominance.log_p()};
  for (const ScoreTest& test : trial.layout.tests) {
    if (test.score == kLocation) trial[test.row] = log_p[test.along_h];
  }
  trial[Field::p_value] = log_p[0];
  trial[Field::T] = explained / variance;
  combine_tests(trial);
  return Verdict::tested;
}

}  // namespace ranksieve
