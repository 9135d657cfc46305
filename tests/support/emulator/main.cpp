// emulator KERNEL REAL N_BUFFERS BYTES... INTEGERS...
// Reads the buffers from standard input, runs the real launch code, and writes them back.
#include <iostream>
#include <memory>

#include "cuda/launches.cu"

int main(int count, char** arguments) {
  ranksieve::Request request{arguments[1], {}, {}, std::stod(arguments[2]), 0};
  const int first_integer = 4 + std::stoi(arguments[3]);
  // Allocations of the exact size let ASan see any access past a buffer.
  std::vector<std::unique_ptr<char[]>> buffers;
  for (int i = 4; i < first_integer; ++i) {
    const int64_t bytes = std::stoll(arguments[i]);
    buffers.push_back(std::make_unique<char[]>(bytes));
    std::cin.read(buffers.back().get(), bytes);
    request.buffers.emplace_back(reinterpret_cast<uintptr_t>(buffers.back().get()), bytes);
  }
  for (int i = first_integer; i < count; ++i) request.integers.push_back(std::stoll(arguments[i]));
  ranksieve::run(request);
  for (size_t i = 0; i < buffers.size(); ++i)
    std::cout.write(buffers[i].get(), request.buffers[i].second);
}
