#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cuda/request.h"

using namespace ranksieve;

PYBIND11_MODULE(_cuda, module) {
  module.doc() = "ranksieve's CUDA kernels. Private: it trusts the addresses that it is given.";
  module.attr("toolkit") = RANKSIEVE_CUDA_TOOLKIT;
  module.def("sort_workspace_bytes", &sort_workspace_bytes);
  module.def("run", [](std::string kernel, decltype(Request::buffers) buffers,
                       std::vector<int64_t> integers, double real, uintptr_t stream) {
    run({std::move(kernel), std::move(buffers), std::move(integers), real, stream});
  });
}
