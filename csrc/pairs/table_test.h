// Tests of interaction in a pair's table of nine cells, with neither covariates nor a second scale.
#pragma once

#include "pairs/planes.h"

namespace ranksieve {

struct TableTest {
  // Chi-squares, each the lesser of the model's and the sandwich's: of the classes' product, and of
  // all that the two main effects leave.
  double product, pattern;
  int df;  // of the second
  double r_squared;
};

// `cells` is by the first column's class, and then by the second's.
TableTest test_table(const Tally (&cells)[9], int first_terms, int second_terms);

}  // namespace ranksieve
