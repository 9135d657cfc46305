// Serves calls of the kernels' entry points from standard input. tests/support/emulation.py writes
// them: a name, then each argument. After the call, every tensor's bytes are written back.
#include <cstring>
#include <iostream>
#include <memory>
#include <tuple>

#include "cuda/kernels.h"

namespace ranksieve::gpu {
namespace {

// Allocations of the exact size let ASan see any access past a buffer.
struct Memory {
  std::unique_ptr<char[]> bytes;
  int64_t size;

  // Whatever is read before it is written is NaN, or -1.
  explicit Memory(int64_t count) : bytes(new char[count]), size(count) {
    memset(bytes.get(), 0xff, size);
  }
};

template <class T>
T next() {
  T value{};
  std::cin >> value;
  return value;
}

struct Call {
  std::vector<Memory> tensors, scratch;

  std::optional<AnyTensor> next_tensor(const char* name) {
    const auto type = next<std::string>();
    if (type == "None") return std::nullopt;
    Shape shape(next<size_t>());
    for (int64_t& size : shape) size = next<int64_t>();
    const Memory& memory = tensors.emplace_back(next<int64_t>());
    std::cin.ignore().read(memory.bytes.get(), memory.size);
    return AnyTensor{name, memory.bytes.get(), element_named(type), shape};
  }

  template <class T>
  T next_argument(const char* name) {
    if constexpr (std::is_arithmetic_v<T>) {
      return next<T>();
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(next<int>());
    } else if constexpr (std::is_base_of_v<AnyTensor, T>) {
      return T(next_tensor(name).value());
    } else {
      return T(next_tensor(name));
    }
  }

  template <class... Parameters, class... Names>
  void serve(void (*kernel)(const Stream&, Parameters...), Names... names) {
    const Stream stream{
        0, 0, [&](int64_t size) {
          return reinterpret_cast<uintptr_t>(scratch.emplace_back(size).bytes.get());
        }};
    std::apply(kernel, std::tuple{stream, next_argument<Parameters>(names)...});
    for (const Memory& memory : tensors) std::cout.write(memory.bytes.get(), memory.size);
    std::cout << '.' << std::flush;
  }
};

}  // namespace
}  // namespace ranksieve::gpu

int main() {
  for (std::string wanted; std::cin >> wanted;) {
    ranksieve::gpu::bind_kernels([&](const char* name, auto... described) {
      if (name == wanted) ranksieve::gpu::Call{}.serve(described...);
    });
  }
}
