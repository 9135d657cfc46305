// The law of a sum of scores over random genotypes, in Hardy-Weinberg proportions.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

// What a heterozygote and a homozygote add to the sum, per unit of score.
struct Coding {
  double het, hom;
};

// Every frequency must lie this far from 0 and from 1.
constexpr double kLeastFrequency = 1e-7;

// The cumulant generating function at t, and its two derivatives. Null scores are all 1.
template <Isa>
void genotype_cumulants(const double* frequencies, const double* scores, int64_t n, Coding coding,
                        double t, double* cumulants);

}  // namespace ranksieve
