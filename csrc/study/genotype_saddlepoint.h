// A small p-value made again, with the scores fixed and the genotypes random.
//
// The chi-square laws take a score to be normal, and alike for everybody. A tied trait's scores are
// skewed, and their spread and even their mean follow the ancestry, as the genotypes do. Here each
// person's genotype is drawn from the allele frequency that the covariates predict, in
// Hardy-Weinberg proportions, and a saddlepoint gives the tail of the sum. An untied trait's scores
// are nearly normal, so they are checked only for a mean that follows the heterozygotes' share.
#pragma once

#include <span>

#include "study/scan.h"

namespace ranksieve {

class GenotypeSaddlepoint {
 public:
  GenotypeSaddlepoint(const Trial& trial, const Cohort& cohort, const Adjusted& adjusted,
                      bool is_tied)
      : trial_(trial), cohort_(cohort), adjusted_(adjusted), is_tied_(is_tied) {}

  bool is_due(double log_p) const;

  // What is left of a test's z, as a share from 0 to 1. The test's score is `scores` mixed in
  // proportion to `products`, which are their products with the unit d, or with the unit h.
  double share_left(bool along_h, Matrix scores, std::span<const double> products);

 private:
  void predict_frequencies();

  const Trial& trial_;
  const Cohort& cohort_;
  const Adjusted& adjusted_;
  const bool is_tied_;
  bool has_frequencies_ = false;
};

}  // namespace ranksieve
