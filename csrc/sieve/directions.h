// The sieve's test along one direction: of a unit combination w of a term's columns, against a
// combination e of the residuals that has a mean square of 1. Its statistic is w'e.
#pragma once

#include <cstdint>
#include <span>

namespace ranksieve {

// Rows that are not independent, each with its group's number from 0.
struct RowGroups {
  std::span<const int64_t> of_row;
  int64_t count;
  // The share of the groups' degrees of freedom that the model has taken.
  double share_taken;
};

struct Direction {
  std::span<const double> w, e;
  // Each row's, in the model with the term.
  std::span<const double> leverages;
  // The share of the rows' degrees of freedom that the model and the test take.
  double share_taken;
};

// The normal deviate of w'e if e's values were dealt to the rows at random, by a saddlepoint
// (Bi et al., 2020). It holds for rare values and few rows, but not for uneven noise.
double dealt_deviate(std::span<const double> w, std::span<const double> e);

// The square of the lesser of that and the sandwich's deviate, which holds for uneven noise. The
// sandwich has the residual after the term's fit (HC3), so that few rows can carry a large effect.
// `groups` may be null.
double chi_square_along(const Direction& direction, const RowGroups* groups);

}  // namespace ranksieve
