// Binds the kernels as methods of a stream. Tensors are read through Python, not linked to torch.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>

#include "cuda/kernels.h"

namespace ranksieve::gpu {
namespace {

namespace py = pybind11;

AnyTensor tensor_of(py::handle given, const char* name, const Stream& stream) {
  if (!py::hasattr(given, "data_ptr")) throw py::type_error(std::string(name) + " is no tensor");
  AnyTensor tensor{name,
                   reinterpret_cast<void*>(given.attr("data_ptr")().cast<uintptr_t>()),
                   element_named(py::str(given.attr("dtype"))),
                   {}};
  for (py::handle size : given.attr("shape")) tensor.shape.push_back(size.cast<int64_t>());
  tensor.require(
      given.attr("is_cuda").cast<bool>() && given.attr("get_device")().cast<int>() == stream.device,
      "is not on the stream's device");
  tensor.require(given.attr("is_contiguous")().cast<bool>(), "is not contiguous");
  return tensor;
}

// What Python passes for a parameter, and how that becomes its value.
template <class Parameter>
struct Argument {
  using Given = Parameter;
  static Parameter of(Given given, const char*, const Stream&) { return given; }
};

template <std::derived_from<AnyTensor> Parameter>
struct Argument<Parameter> {
  using Given = py::handle;
  static Parameter of(Given given, const char* name, const Stream& stream) {
    return Parameter(tensor_of(given, name, stream));
  }
};

template <class Parameter>
struct Argument<std::optional<Parameter>> {
  using Given = py::handle;
  static std::optional<Parameter> of(Given given, const char* name, const Stream& stream) {
    if (given.is_none()) return std::nullopt;
    return Argument<Parameter>::of(given, name, stream);
  }
};

template <class... Parameters, class... Names>
void add_method(py::class_<Stream>& streams, const char* name,
                void (*kernel)(const Stream&, Parameters...), Names... names) {
  streams.def(
      name,
      [=](const Stream& stream, typename Argument<Parameters>::Given... given) {
        kernel(stream, Argument<Parameters>::of(given, names, stream)...);
      },
      py::arg(names)...);
}

}  // namespace
}  // namespace ranksieve::gpu

PYBIND11_MODULE(_cuda, module) {
  using namespace ranksieve::gpu;
  module.doc() = "ranksieve's CUDA kernels. Private; the enums are those of ranksieve._core.";
  module.attr("toolkit") = RANKSIEVE_CUDA_TOOLKIT;
  py::class_<Stream> streams(module, "Stream");
  streams.def(py::init<uintptr_t, int, std::function<uintptr_t(int64_t)>>(), py::arg("handle"),
              py::arg("device"), py::arg("allocate"));
  bind_kernels([&](auto... described) { add_method(streams, described...); });
}
