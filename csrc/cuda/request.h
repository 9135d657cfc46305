// One call of a CUDA kernel. The extension and the emulator take the same requests.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ranksieve {

struct Request {
  std::string kernel;
  std::vector<std::pair<uintptr_t, int64_t>> buffers;  // addresses and sizes in bytes, from torch
  std::vector<int64_t> integers;
  double real;
  uintptr_t stream;

  // A buffer that must hold exactly `count` values.
  template <class T>
  T* buffer(size_t index, int64_t count) const {
    const auto [address, bytes] = buffers.at(index);
    if (bytes != count * static_cast<int64_t>(sizeof(T))) {
      throw std::invalid_argument(kernel + ": buffer " + std::to_string(index) +
                                  " has the wrong size");
    }
    return reinterpret_cast<T*>(address);
  }
};

// Queues the kernel on the request's stream, on the current device.
void run(const Request& request);

// The workspace that the "rank" kernel needs.
int64_t sort_workspace_bytes(int64_t n, int64_t n_segments);

}  // namespace ranksieve
