#include "study/scan.h"

#include <stdexcept>

#include "core/parallel.h"
#include "study/laws.h"

namespace ranksieve {

void combine_tests(const Trial& trial) {
  CauchyCombination any;
  any.add(trial[Field::p_additive], 0.55);
  for (Field other : {Field::p_dominance, Field::p_spread, Field::p_shape}) {
    any.add(trial[other], 0.15);
  }
  trial[Field::p_any] = any.log_p();
}

Scan::Scan(int32_t n_stored, int most_weights, Filters filters, bool holds_genotypes)
    : n_stored_(n_stored),
      most_weights_(most_weights),
      filters_(filters),
      holds_genotypes_(holds_genotypes),
      columns_(most_weights) {}

Cohort Scan::add_cohort(People people, Matrix basis) {
  return {people, add_weights(people, nullptr), add_columns(people, basis), basis};
}

Columns Scan::add_columns(People people, Matrix columns) {
  table_.reset();
  const int first = columns_.size();
  for (int k = 0; k < columns.count; ++k) {
    columns_.push_back({people, columns.column(k, people).data()});
  }
  return {first, columns.count};
}

int Scan::add_weights(People people, const double* weights) {
  if (n_weights_ == most_weights_) throw std::invalid_argument("more weights than were announced");
  table_.reset();
  columns_[n_weights_] = {people, weights};
  return n_weights_++;
}

void Scan::add_test(std::unique_ptr<Test> test) {
  n_rows_ += test->n_rows;
  tests_.push_back(std::move(test));
}

void Scan::run(const Block& block, const bool* additive_only, const double* factors, int n_threads,
               double* out, ColumnReport report) {
  if (!table_) table_.emplace(columns_, n_stored_, n_threads);
  const int64_t width = block.n_columns;
  std::fill_n(out, n_rows_ * width, kNotApplicable);
  n_threads = threads_for(width * n_stored_ / 16, n_threads);
  // A variant's results don't depend on its neighbours, so narrow blocks may be cut finer.
  const int64_t chunk =
      std::clamp<int64_t>((width + n_threads - 1) / n_threads, 1, kVariantsAtOnce);

  parallel_chunks(width, chunk, n_threads, [&] {
    return [&,
            summer = std::make_unique<VariantSummer>(block, *table_, n_weights_, holds_genotypes_),
            scratch = std::vector<double>()](int64_t begin, int64_t end) mutable {
      for (const Variant& variant : summer->sum(begin, end)) {
        report.status[variant.column] = variant.status;
        if (variant.status != ColumnStatus::usable) continue;
        const bool wants_h = !(additive_only && additive_only[variant.column]);
        const double factor = factors ? factors[variant.column] : 1;
        double* rows = out + variant.column;
        for (const auto& test : tests_) {
          const Census census(variant, *table_, test->cohort.ones);
          Verdict verdict = census.verdict(filters_);
          if (verdict == Verdict::tested) {
            verdict = test->run({block, *table_, census, wants_h, factor, scratch, rows, width});
          }
          *rows = static_cast<int>(verdict);
          rows += test->n_rows * width;
        }
      }
    };
  });
}

}  // namespace ranksieve
