// Logistic regression with Firth's penalty, which stays finite when a variant separates the cases.
#pragma once

#include <optional>

#include "study/logistic_sums.h"

namespace ranksieve {

struct Estimate {
  double value, standard_error;
};

// The coefficient of the design's last column, or nothing if the fit fails. The other columns span
// `null_eta`, where the fit starts. `eta` is scratch space of one value per person.
std::optional<Estimate> fit_firth(Design design, const double* null_eta, const double* y,
                                  double* eta);

}  // namespace ranksieve
