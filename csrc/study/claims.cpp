#include "study/claims.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/parallel.h"
#include "study/laws.h"

namespace ranksieve {
namespace {

// A tied trait's spread follows its mean, which counts as moved beyond this z.
constexpr double kMovedBeyond = 2.576;
// A median's error enters a mean deviation squared, so a sample of a large group does for it.
constexpr size_t kLeastSample = 2048, kSampledOneIn = 32;

using ByGenotype = std::array<double, Adjusted::kNoCall>;

double weaker(double a, double b) {
  return a * b > 0 ? std::copysign(std::min(std::abs(a), std::abs(b)), a) : 0;
}

// The people by genotype, with those who lack a call last; and their adjusted d or h.
struct Groups {
  Groups(const Adjusted& variant, bool is_h, size_t n) : tested(n), n_(n) {
    places_.reserve(4 * n);
    poll_interrupt();
    std::vector<uint8_t> genotypes(n);
    variant.write_genotypes(genotypes.data());
    variant.write(is_h, tested.data());
    for (size_t i = 0; i < n; ++i) places_[genotypes[i] * n + counts[genotypes[i]]++] = i;
  }

  std::span<const int32_t> of(int g) const { return {places_.data() + g * n_, counts[g]}; }

  std::vector<double> tested;
  std::array<size_t, 4> counts{};

 private:
  AlignedBuffer<int32_t> places_;
  const size_t n_;
};

// Values within each genotype, and their product with the tested column.
struct Summary {
  template <class Value>
  Summary(const Groups& groups, Value value_at) {
    for (int32_t i : groups.of(Adjusted::kNoCall)) {
      product += groups.tested[i] * value_at(i, Adjusted::kNoCall);
    }
    double pooled = 0, sandwich = 0, n = 0, length = 0;
    for (int g = 0; g < Adjusted::kNoCall; ++g) {
      if (!groups.counts[g]) continue;
      // Two sums to a vector, which every CPU has.
      typedef double Pair __attribute__((vector_size(16)));
      Pair sums{}, squares{}, with_x{};
      for (int32_t i : groups.of(g)) {
        const double value = value_at(i, g), x = groups.tested[i];
        const Pair terms{value, x * value};
        sums += terms, squares += terms * terms, with_x += x * Pair{x, terms[1]};
      }
      const double mean = means[g] = sums[0] / groups.counts[g];
      variances[g] = squares[0] / groups.counts[g] - mean * mean;
      pooled += groups.counts[g] * variances[g], n += groups.counts[g];
      product += sums[1], length += with_x[0];
      sandwich += squares[1] - mean * (2 * with_x[1] - mean * with_x[0]);
    }
    slope = product / length;
    // Each variance alone fails: the first on uneven noise, and the second on a few people.
    z = product / std::sqrt(std::max({pooled / n * length, sandwich, 1e-300}));
  }

  ByGenotype means{}, variances{};
  double product = 0, slope, z;
};

// Of the heterozygotes' departure from the homozygotes' geometric mean.
double z_on_log_scale(const Groups& groups, const Summary& measured, double height) {
  double contrast = 0, variance = 0;
  for (int g = 0; g < Adjusted::kNoCall; ++g) {
    const double weight = g == 1 ? 1 : -0.5, mean = height + measured.means[g];
    if (!(mean > 0 && groups.counts[g])) return measured.z;
    contrast += weight * std::log(mean);
    variance += weight * weight * measured.variances[g] / (groups.counts[g] * mean * mean);
  }
  return contrast / std::sqrt(variance + 1e-300);
}

// Brown and Forsythe's test. Returns its z, and that of the mean.
std::pair<double, double> z_of_spread(const Groups& groups, std::span<const double> values) {
  const Summary mean(groups, [&](size_t i, int) { return values[i]; });
  const auto residual = [&](size_t i) { return values[i] - mean.slope * groups.tested[i]; };
  const size_t most = std::max(kLeastSample, values.size() / kSampledOneIn);
  double medians[4] = {};
  std::vector<double> sample;
  for (int g = 0; g < Adjusted::kNoCall; ++g) {
    sample.clear();
    for (size_t k = 0; k < groups.counts[g]; k += groups.counts[g] / most + 1) {
      sample.push_back(residual(groups.of(g)[k]));
    }
    const auto middle = sample.begin() + sample.size() / 2;
    std::ranges::nth_element(sample, middle);
    if (!sample.empty()) medians[g] = *middle;
  }
  const auto deviation = [&](size_t i, int g) { return std::abs(residual(i) - medians[g]); };
  return {Summary(groups, deviation).z, mean.z};
}

// The weighted least squares fit of a column on a constant and d.
struct Line {
  void add(double d, double weight, double weighted_value) {
    w += weight, wd += weight * d, wdd += weight * d * d;
    sum += weighted_value, product += d * weighted_value;
  }
  double slope() const { return (w * product - wd * sum) / (w * wdd - wd * wd); }
  double intercept() const { return (sum - slope() * wd) / w; }

  double w = 0, wd = 0, wdd = 0, sum = 0, product = 0;
};

}  // namespace

double log_p_of_dominance(const Adjusted& variant, const Scales& trait) {
  const Groups groups(variant, true, trait.measured.size());
  const Summary measured(groups, [&](size_t i, int) { return trait.measured[i]; });
  double z =
      weaker(measured.z, Summary(groups, [&](size_t i, int) { return trait.location[i]; }).z);
  // Effects on a count multiply, which neither of those scales straightens.
  if (trait.height > 0) z = weaker(z, z_on_log_scale(groups, measured, trait.height));
  return log_two_sided(z);
}

double log_p_of_spread(const Adjusted& variant, const Scales& trait) {
  const Groups groups(variant, false, trait.measured.size());
  const auto [z, z_of_mean] = z_of_spread(groups, trait.measured);
  if (trait.height > 0 && std::abs(z_of_mean) > kMovedBeyond) return 0;
  return log_two_sided(weaker(z, z_of_spread(groups, trait.location).first));
}

double log_p_of_dominance(const Adjusted& variant, std::span<const double> y, const double* eta) {
  const size_t n = y.size();
  std::vector<double> d(n), h(n), chances(n);
  variant.write(false, d.data());
  variant.write(true, h.data());
  const double reach = std::abs(std::ranges::max(d, {}, [](double x) { return std::abs(x); }));

  double intercept = 0, slope = 0;
  for (int step = 0; step < 30; ++step) {
    poll_interrupt();
    Line move;
    for (size_t i = 0; i < n; ++i) {
      const double p = chances[i] = 1 / (1 + std::exp(-eta[i] - intercept - slope * d[i]));
      move.add(d[i], p * (1 - p), y[i] - p);
    }
    const double size = std::abs(move.intercept()) + std::abs(move.slope()) * reach;
    if (!(size > 1e-3)) break;
    const double share = std::min(1.0, 2 / size);
    intercept += share * move.intercept(), slope += share * move.slope();
  }
  const auto z_on = [&](bool is_logit) {
    Line line;
    for (size_t i = 0; i < n; ++i) {
      const double weight = is_logit ? chances[i] * (1 - chances[i]) : 1;
      line.add(d[i], weight, weight * h[i]);
    }
    const double a = line.intercept(), b = line.slope();
    double score = 0, variance = 0;
    for (size_t i = 0; i < n; ++i) {
      const double x = h[i] - a - b * d[i], p = chances[i];
      score += x * (y[i] - (is_logit ? p : 1 / (1 + std::exp(-eta[i]))));
      variance += x * x * p * (1 - p);
    }
    return score / std::sqrt(variance);
  };
  return log_two_sided(weaker(z_on(true), z_on(false)));
}

}  // namespace ranksieve
