#include "bindings/bindings.h"
#include "study/class_tests.h"
#include "study/linear_tests.h"

namespace ranksieve {
namespace {

// A Scan that keeps its arrays alive.
class BoundScan {
 public:
  // A test is its row, its score, whether it is along h, and its weight.
  using Declared = std::tuple<int, int, bool, double>;
  BoundScan(int32_t n_stored, int most_weights, double least_count, double least_frequency,
            double most_missing, const std::vector<std::string>& fields,
            const std::vector<Declared>& tests)
      : scan_(n_stored, std::max(most_weights, 0), {least_count, least_frequency, most_missing},
              layout_of(fields, tests)) {}

  int add_cohort(Array<int32_t> rows, Array<double> basis, std::optional<Array<double>> is_male,
                 bool adjusts_for_sex) {
    const People people = checked_rows(rows, scan_.n_stored());
    kept_.push_back(rows);
    const double* const males = is_male ? vector(*is_male, people) : nullptr;
    cohorts_.push_back(scan_.add_cohort(people, matrix(basis, people), males, adjusts_for_sex));
    return cohorts_.size() - 1;
  }

  void add_quantitative(int index, Array<double> scores, double trait_deviation,
                        std::vector<double> wave_eigenvalues, bool is_tied, double ratio) {
    const Cohort& cohort = cohorts_.at(index);
    const Matrix columns = matrix(scores, cohort.people);
    require(!wave_eigenvalues.empty(), "the waves need eigenvalues");
    require(std::ssize(cohort.people) > cohort.basis.count + 2, "too many covariates");
    scan_.add_test(std::make_unique<QuantitativeTest>(scan_, cohort, columns, trait_deviation,
                                                      std::move(wave_eigenvalues), is_tied, ratio));
  }

  using Mixed = std::tuple<Array<double>, double, double>;
  using Class = std::tuple<Array<double>, Array<double>, Array<double>, std::optional<Mixed>>;
  void add_classes(int index, const std::vector<Class>& classes, bool refits) {
    const Cohort& cohort = cohorts_.at(index);
    const People people = cohort.people;
    std::vector<std::unique_ptr<LogisticNull>> nulls;
    for (const auto& [y, eta, basis, given] : classes) {
      Decorrelated mixed;
      if (given)
        mixed = {vector(std::get<0>(*given), people), std::get<1>(*given), std::get<2>(*given)};
      nulls.push_back(std::make_unique<LogisticNull>(
          scan_, people, vector(y, people), vector(eta, people), matrix(basis, people), mixed));
    }
    require(!nulls.empty(), "a trait needs a class");
    scan_.add_test(std::make_unique<ClassTest>(scan_, cohort, std::move(nulls), refits));
  }

  void add_projections(int index, Array<double> columns) {
    const Cohort& cohort = cohorts_.at(index);
    scan_.add_test(std::make_unique<Projections>(scan_, cohort, matrix(columns, cohort.people)));
  }

  int n_rows() const { return scan_.n_rows(); }

  void run(BoundBlock& bound, std::optional<Array<uint8_t>> ploidy,
           std::optional<Array<double>> factors, int n_threads, Array<double> out) {
    const Block& block = bound.block;
    require(!block.rows && block.n_samples == scan_.n_stored(), "the block has other rows");
    require(n_rows() > 0, "the scan has no test");
    require(!ploidy || ploidy->size() == 2 * block.n_columns, "two ploidies per column");
    require(!factors || factors->size() == block.n_columns, "a factor per column");
    const double* const own = factors ? factors->data() : nullptr;
    double* const results = output(out, n_rows() * block.n_columns);
    const auto* const pairs = ploidy ? reinterpret_cast<const Ploidy*>(ploidy->data()) : nullptr;
    const ColumnReport report = bound.report();
    py::gil_scoped_release released;
    scan_.run(block, pairs, own, checked_threads(n_threads), results, report);
  }

 private:
  static Layout layout_of(const std::vector<std::string>& fields,
                          const std::vector<Declared>& declared) {
    std::vector<ScoreTest> tests;
    for (const auto& [row, score, along_h, weight] : declared) {
      tests.push_back({row, score, along_h, weight});
    }
    return {fields, std::move(tests)};
  }

  Matrix matrix(const Array<double>& array, People people) {
    require(array.ndim() == 2 && array.shape(1) == std::ssize(people), "a column per person");
    kept_.push_back(array);
    return {array.data(), static_cast<int>(array.shape(0))};
  }

  const double* vector(const Array<double>& array, People people) {
    require(array.size() == std::ssize(people), "a value per person");
    kept_.push_back(array);
    return array.data();
  }

  std::vector<py::array> kept_;
  std::vector<Cohort> cohorts_;
  Scan scan_;
};

}  // namespace

void bind_study(py::module_& module) {
  py::enum_<Verdict>(module, "Verdict")
      .value("tested", Verdict::tested)
      .value("too_many_missing", Verdict::too_many_missing)
      .value("too_rare", Verdict::too_rare)
      .value("constant", Verdict::constant)
      .value("collinear", Verdict::collinear);

  py::class_<BoundScan>(module, "Scan")
      .def(py::init<int32_t, int, double, double, double, const std::vector<std::string>&,
                    const std::vector<BoundScan::Declared>&>(),
           "n_stored"_a, "most_weights"_a, "least_count"_a, "least_frequency"_a, "most_missing"_a,
           "fields"_a, "tests"_a)
      .def("add_cohort", &BoundScan::add_cohort, "rows"_a, "basis"_a, "is_male"_a,
           "adjusts_for_sex"_a)
      .def("add_quantitative", &BoundScan::add_quantitative, "cohort"_a, "scores"_a,
           "trait_deviation"_a, "wave_eigenvalues"_a, "is_tied"_a, "ratio"_a)
      .def("add_classes", &BoundScan::add_classes, "cohort"_a, "classes"_a, "refits"_a)
      .def("add_projections", &BoundScan::add_projections, "cohort"_a, "columns"_a)
      .def_property_readonly("n_rows", &BoundScan::n_rows)
      .def("run", &BoundScan::run, "block"_a, "ploidy"_a, "factors"_a, "n_threads"_a,
           "out"_a.noconvert());

  module.def(
      "log_chi_square_sum",
      [](std::vector<double> weights, Array<double> x, Array<double> df) {
        require(!weights.empty() && std::ranges::min(weights) > 0, "weights must be positive");
        const ChiSquareSumLaw law(std::move(weights));
        return py::vectorize([&law](double at, double each) { return law.log_tail(at, each); })(x,
                                                                                                df);
      },
      "weights"_a, "x"_a, "df"_a);
  module.def("log_two_sided", py::vectorize(&log_two_sided), "z"_a);
}

}  // namespace ranksieve
