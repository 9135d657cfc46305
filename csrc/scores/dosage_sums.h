// Sums of the people's scores over 16-bit dosages. A dosage is a call, which the kernel for calls
// takes, and a fraction of a further copy, which most people lack.
#pragma once

#include "scores/carrier_sums.h"

namespace ranksieve {

// A fraction lies above 0 copies, or above 1.
constexpr int kSides = 2;

struct DosageVariant {
  const uint16_t* dosages;
  // Take packed calls, in whole tiles: the dosages rounded down, and those within 0.1 of a call.
  uint8_t *floors, *certain;
  // Takes [fractions, their squares][side][column], in steps and in the table's integer units. The
  // squares cover only the first `n_squared` columns.
  double* sums;
  bool has_fractions = false;
};

// With a table of no groups, it makes only the calls.
template <Isa>
void sum_fractions(TableView table, DosageVariant* variants, int count, int64_t n, int steps,
                   int n_squared);

}  // namespace ranksieve
