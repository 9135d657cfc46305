// Logistic regression with Firth's penalty, which stays finite when a variant separates the cases.
#pragma once

#include <vector>

#include "study/logistic_sums.h"

namespace ranksieve {

struct Estimate {
  double value, standard_error;
};

// Each column's coefficient, or none if the fit fails. The log odds are `offset` plus the columns
// times those. `eta` is scratch space of one value per person.
// `held`, unless null, is each leverage per unit of weight of covariates that stay in the offset.
std::vector<Estimate> fit_firth(Design design, const double* offset, const double* y,
                                const double* held, double* eta);

}  // namespace ranksieve
