// A column as three classes, of which the two rarer get a bit for each person.
#pragma once

#include <cstdint>

namespace ranksieve {

// Some people's count, and the sums of their values and of those squared.
struct Tally {
  double count, sum, squares;
};

// It leads a column's words, which the two planes follow.
struct PlaneHeader {
  // The classes are 0, 1 and 2. The commonest has no plane, and takes the missing values.
  int32_t base;
  // 2 if the middle class can be told from a line through the others, 1 if not, 0 if constant.
  int32_t n_terms;
  Tally planes[2];
  int64_t levels[2];  // the sums of the people's levels
  // Two orthonormal functions of the planes, as their coefficients. The first is linear in the
  // class.
  float terms[2][2];

  int class_of(int plane) const { return plane + (plane >= base); }
};

constexpr int kHeaderWords = sizeof(PlaneHeader) / 8;

// Consecutive columns, each a header and two planes of `n_words`.
struct Planes {
  const uint64_t* words;
  int64_t count, n_words;
  int64_t first;  // the first one's number among all

  const uint64_t* column(int64_t k) const { return words + k * (kHeaderWords + 2 * n_words); }
  const PlaneHeader& header(int64_t k) const {
    return *reinterpret_cast<const PlaneHeader*>(column(k));
  }
  const uint64_t* plane(int64_t k, int which) const {
    return column(k) + kHeaderWords + which * n_words;
  }
};

}  // namespace ranksieve
