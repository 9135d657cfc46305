// The two-scale rule. An effect that is additive on one scale shows dominance and spread on others,
// so such a claim is tested on two scales, against the additive model. It stands only if their z
// have one sign, and then with the weaker.
#pragma once

#include <span>
#include <vector>

#include "study/adjustment.h"

namespace ranksieve {

// Tests below this p are made again: on the people with a call, and as claims.
constexpr double kHitBelow = 1e-3;

// A quantitative trait, adjusted for the covariates.
struct Scales {
  std::span<const double> measured, location;
  // For a tied trait, how far its mean lies above its least value, in the units of `measured`.
  // Otherwise 0.
  double height;
};

// Each returns the logarithm of the claim's p-value.
double log_p_of_dominance(const Adjusted& variant, const Scales& trait);
double log_p_of_spread(const Adjusted& variant, const Scales& trait);
// Of a class, on the scales of its log odds and of its risk.
double log_p_of_dominance(const Adjusted& variant, std::span<const double> y, const double* eta);

}  // namespace ranksieve
