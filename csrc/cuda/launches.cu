// Each kernel's buffers and grid. python/ranksieve/ops/_cuda.py builds the requests.
#include "cuda/runtime.cuh"
// The kernels come after the runtime, which defines what they are written in.
#include "diversity/diversity.cuh"
#include "isotonic/projection.cuh"
#include "neighbors/nearest.cuh"
#include "rank/rank.cuh"
#include "sensitivity/column_sums.cuh"
#include "soft_codec/soft_neighbors.cuh"

namespace ranksieve {
namespace {

int64_t blocks_for(int64_t n_threads) { return (n_threads + kThreads - 1) / kThreads; }

template <class Kernel, class... Arguments>
void launch(const Request& request, Kernel kernel, int64_t n_blocks, Arguments... arguments) {
  if (n_blocks > INT32_MAX)
    throw std::invalid_argument(request.kernel + ": too large for one grid");
  if (n_blocks > 0)
    launch_blocks(request, kernel, static_cast<unsigned>(n_blocks), kThreads, arguments...);
}

void rank(const Request& r) {
  const int64_t n = r.integers.at(0), n_segments = r.integers.at(1), total = n * n_segments;
  const auto method = static_cast<RankMethod>(r.integers.at(2));
  double *sorted = r.buffer<double>(3, total), *ranks = r.buffer<double>(6, total);
  int64_t* order = r.buffer<int64_t>(4, total);
  size_t bytes = r.buffers.at(5).second;
  sort_segments(r.buffer<char>(5, bytes), bytes, r.buffer<double>(0, total), sorted,
                r.buffer<int64_t>(1, total), order, total, n_segments,
                r.buffer<int64_t>(2, n_segments + 1), r.stream);
  if (method == RankMethod::dense)
    return launch(r, dense_ranks, n_segments, sorted, order, n, ranks);
  launch(r, tied_ranks, blocks_for(total), sorted, order, n, total, method, ranks);
}

void project(const Request& r) {
  const int64_t n = r.integers.at(0), n_rows = r.integers.at(1), total = n * n_rows;
  const SortedRows rows{r.buffer<double>(0, total),
                        r.buffer<int64_t>(1, n_rows),
                        n,
                        static_cast<Projected>(r.integers.at(2)),
                        r.integers.at(3),
                        r.real,
                        r.buffer<Pool>(2, total),
                        r.buffer<double>(3, total),
                        r.buffer<int32_t>(4, total)};
  launch(r, project_sorted, n_rows, rows);
}

void nearest(const Request& r) {
  const int64_t n = r.integers.at(0), dims = r.integers.at(1), p = r.integers.at(2);
  const NearestProblem problem{r.buffer<double>(0, dims * n),
                               r.buffer<double>(1, dims),
                               r.buffer<double>(2, p * n),
                               r.buffer<double>(3, p),
                               r.buffer<double>(4, n),
                               n,
                               dims,
                               static_cast<PairValue>(r.integers.at(3)),
                               r.buffer<double>(5, p * n),
                               r.buffer<int64_t>(6, p * n)};
  launch(r, find_nearest, blocks_for(n) * p, problem);
}

// The kernels that come in float32 and float64. Their first buffer is n by `width`.
template <class T>
void run_typed(const Request& r) {
  const int64_t n = r.integers.at(0), width = r.integers.at(1);
  const T* x = r.buffer<T>(0, n * width);
  if (r.kernel == "diversity") {
    launch(r, diversity_sums<T>, n, x, width, r.buffer<T>(1, n));
  } else if (r.kernel == "diversity_backward") {
    launch(r, diversity_gradient<T>, n, x, r.buffer<T>(1, n), width, r.buffer<T>(2, n * width));
  } else if (r.kernel == "column_sums") {
    const int64_t n_parts = r.integers.at(2);
    launch(r, partial_column_sums<T>, blocks_for(n_parts * width), x, n, width, n_parts,
           r.buffer<double>(1, n_parts * 3 * width));
  } else if (r.kernel == "soft" || r.kernel == "soft_backward") {
    // The n rows are those of all the problems.
    const int64_t rows = r.integers.at(3), n_blocks = n / rows * blocks_for(rows);
    T* state = r.buffer<T>(2, 3 * n);
    const SoftNeighbors<T> batch{
        x,     r.buffer<T>(1, n),      rows,
        width, static_cast<T>(r.real), static_cast<PairValue>(r.integers.at(2)),
        state, state + rows,           state + 2 * rows};
    if (r.kernel == "soft") return launch(r, soft_forward<T>, n_blocks, batch);
    launch(r, soft_backward<T>, n_blocks, batch, r.buffer<T>(3, n), r.buffer<T>(4, n * width));
  } else {
    throw std::invalid_argument("there is no kernel " + r.kernel);
  }
}

}  // namespace

void run(const Request& request) {
  if (request.kernel == "rank") return rank(request);
  if (request.kernel == "project") return project(request);
  if (request.kernel == "nearest") return nearest(request);
  const int64_t n_values = request.integers.at(0) * request.integers.at(1);
  if (request.buffers.at(0).second == n_values * 4) return run_typed<float>(request);
  run_typed<double>(request);
}

int64_t sort_workspace_bytes(int64_t n, int64_t n_segments) {
  size_t bytes = 0;
  sort_segments(nullptr, bytes, nullptr, nullptr, nullptr, nullptr, n * n_segments, n_segments,
                nullptr, 0);
  return static_cast<int64_t>(bytes);
}

}  // namespace ranksieve
