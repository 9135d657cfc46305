#include "study/logistic_sums.h"

#include "core/simd_math.h"

namespace ranksieve {
namespace {

using Doubles = Vec<double>;
constexpr int kLanes = kWidth<double>;
// Past the last person, this linear predictor gives every term a weight of 0.
constexpr double kAbsent = -1e6;

inline Doubles load_or(const double* values, int64_t i, int64_t n, double absent = 0) {
  if (__builtin_expect(i + kLanes <= n, 1)) return load(values + i);
  Doubles lanes = splat(absent);
  for (int lane = 0; i + lane < n; ++lane) lanes[lane] = values[i + lane];
  return lanes;
}

inline double sum_of(Doubles lanes) {
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
  return sum;
}

struct Sigmoid {
  explicit Sigmoid(Doubles x) {
    constexpr double kLog2E = 1.442695040888963407360;
    positive_part = greater(x, Doubles{});
    const Doubles small = exp2_of_nonpositive<double>(lesser(x, -x) * kLog2E);
    denominator = 1 + small;
    const Doubles larger = 1 / denominator, smaller = small * larger;
    p = x > 0 ? larger : smaller;
    weight = larger * smaller;
  }

  Doubles positive_part, denominator, p, weight;
};

// The sum of log(1 + e^x). A product of factors up to 2 needs a logarithm only now and then.
class SoftplusSum {
 public:
  void add(const Sigmoid& term) {
    linear_ += term.positive_part;
    product_ *= term.denominator;
    if (++n_factors_ == 1000) take_logarithm();
  }

  double total() {
    take_logarithm();
    return sum_of(linear_);
  }

 private:
  void take_logarithm() {
    for (int lane = 0; lane < kLanes; ++lane) linear_[lane] += __builtin_log(product_[lane]);
    product_ = splat(1.0), n_factors_ = 0;
  }

  Doubles linear_{}, product_ = splat(1.0);
  int n_factors_ = 0;
};

inline void add_product(double* to, Doubles a, Doubles b) {
  store(to, multiply_add(a, b, load(to)));
}

}  // namespace

template <Isa>
void add_combination(Design design, const double* coefficients, const double* start, double* out) {
  constexpr int kChains = 4;
  int64_t i = 0;
  for (; i + kChains * kLanes <= design.n; i += kChains * kLanes) {
    Doubles sums[kChains];
    for (int c = 0; c < kChains; ++c) sums[c] = load(start + i + c * kLanes);
    for (int k = 0; k < design.count; ++k) {
      for (int c = 0; c < kChains; ++c) {
        sums[c] =
            multiply_add(load(design.columns[k] + i + c * kLanes), splat(coefficients[k]), sums[c]);
      }
    }
    for (int c = 0; c < kChains; ++c) store(out + i + c * kLanes, sums[c]);
  }
  for (; i < design.n; ++i) {
    double sum = start[i];
    for (int k = 0; k < design.count; ++k) sum += design.columns[k][i] * coefficients[k];
    out[i] = sum;
  }
}

template <Isa>
void tilted_sums(const double* eta, const double* g, int64_t n, double t, double* sums) {
  SoftplusSum softplus;
  Doubles slope{}, curvature{};
  for (int64_t i = 0; i < n; i += kLanes) {
    const Doubles copies = load_or(g, i, n);
    const Sigmoid tilted(multiply_add(copies, splat(t), load_or(eta, i, n, kAbsent)));
    softplus.add(tilted);
    slope = multiply_add(copies, tilted.p, slope);
    curvature = multiply_add(copies * copies, tilted.weight, curvature);
  }
  sums[0] = softplus.total(), sums[1] = sum_of(slope), sums[2] = sum_of(curvature);
}

template <Isa>
double logistic_information(Design design, const double* eta, const double* y, double* information,
                            double* scratch) {
  const int k = design.count;
  double *const row = scratch, *const triangle = scratch + k * kLanes;
  __builtin_memset(triangle, 0, sizeof(Doubles) * k * (k + 1) / 2);
  SoftplusSum softplus;
  Doubles of_cases{};
  for (int64_t i = 0; i < design.n; i += kLanes) {
    const Doubles x = load_or(eta, i, design.n, kAbsent);
    const Sigmoid fit(x);
    softplus.add(fit);
    of_cases = multiply_add(load_or(y, i, design.n), x, of_cases);
    double* entry = triangle;
    for (int a = 0; a < k; ++a) {
      const Doubles value = load_or(design.columns[a], i, design.n), weighted = value * fit.weight;
      store(row + a * kLanes, value);
      for (int b = 0; b <= a; ++b, entry += kLanes) {
        add_product(entry, weighted, load(row + b * kLanes));
      }
    }
  }
  const double* entry = triangle;
  for (int a = 0; a < k; ++a) {
    for (int b = 0; b <= a; ++b, entry += kLanes) information[a * k + b] = sum_of(load(entry));
  }
  return sum_of(of_cases) - softplus.total();
}

template <Isa>
void firth_score(Design design, const double* eta, const double* y, const double* inverse_factor,
                 double* score, double* scratch) {
  const int k = design.count;
  double *const row = scratch, *const sums = scratch + k * kLanes;
  __builtin_memset(sums, 0, sizeof(Doubles) * k);
  for (int64_t i = 0; i < design.n; i += kLanes) {
    const Sigmoid fit(load_or(eta, i, design.n, kAbsent));
    Doubles squared_length{};
    for (int a = 0; a < k; ++a) {
      store(row + a * kLanes, load_or(design.columns[a], i, design.n));
      Doubles whitened{};
      for (int b = 0; b <= a; ++b) {
        whitened = multiply_add(splat(inverse_factor[a * k + b]), load(row + b * kLanes), whitened);
      }
      squared_length = multiply_add(whitened, whitened, squared_length);
    }
    const Doubles leverage = squared_length * fit.weight;
    const Doubles residual = load_or(y, i, design.n) - fit.p + leverage * (0.5 - fit.p);
    for (int a = 0; a < k; ++a) add_product(sums + a * kLanes, residual, load(row + a * kLanes));
  }
  for (int a = 0; a < k; ++a) score[a] = sum_of(load(sums + a * kLanes));
}

template void add_combination<kIsa>(Design, const double*, const double*, double*);
template void tilted_sums<kIsa>(const double*, const double*, int64_t, double, double*);
template double logistic_information<kIsa>(Design, const double*, const double*, double*, double*);
template void firth_score<kIsa>(Design, const double*, const double*, const double*, double*,
                                double*);

}  // namespace ranksieve
