// The distance and the tie rule. Every search, on any device, computes them this way.
#pragma once

#include "core/any_device.h"

namespace ranksieve {

// Squared distances tie when within this factor of the least.
constexpr double kTieFactor = 1 + 1e-9;

// One column's share of a squared distance. Shares are added in column order.
RANKSIEVE_ANY_DEVICE inline double squared_gap(double difference, double weight) {
  const double gap = difference * weight;
  return gap * gap;
}

}  // namespace ranksieve
