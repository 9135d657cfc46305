// Making the two forms in which genotypes travel: packed calls, and 16-bit dosages.
#pragma once

#include <cstdint>

#include "core/cpu.h"

namespace ranksieve {

constexpr uint16_t kMissingDosage = 0xffff;

// The one rule for a matrix's column, of which no format says what it holds. `is_placed` means that
// it has a chromosome.
static constexpr bool counts_as_genotype(double low, double high, bool is_placed) {
  return low >= 0 && high <= 2 && (is_placed || high >= 0.5);
}

// Packs `n` calls of a byte each into PLINK's codes. Anything but 0, 1 and 2 is missing.
template <Isa>
void pack_calls(const uint8_t* calls, int64_t n, uint8_t* packed);

// Rounds dosages to `steps` a copy, at most 32767. NaN is missing, as is `missing`.
// Returns false if any lies further outside 0 to 2 than a file's rounding explains.
template <Isa>
bool round_dosages(const float* dosages, int64_t n, float steps, float missing, uint16_t* out);

// From BGEN's usual form: each diploid's chances of two copies and of one, in 8 or 16 bits, and a
// byte whose top bit marks a missing value.
template <Isa>
void copies_from_chances(const uint8_t* chances, int bits, const uint8_t* flags, int64_t n,
                         float* copies);

// Writes the values as calls of a byte each, or returns false if any is not 0, 1, 2 or NaN.
// All lie between 0 and 2.
template <Isa>
bool narrow_to_calls(const double* values, int64_t n, uint8_t* calls);

// The same for any values, of which those more than 0.1 from a call are missing, as in PLINK 2.
template <Isa>
void round_to_calls(const double* values, int64_t n, uint8_t* calls);

}  // namespace ranksieve
