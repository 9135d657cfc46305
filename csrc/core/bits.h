#pragma once

#include <bit>
#include <cstdint>

namespace ranksieve {

// Calls `use(index)` for each set bit, lowest first.
template <class Use>
void for_each_bit(uint64_t bits, Use use) {
  for (; bits; bits &= bits - 1) use(std::countr_zero(bits));
}

}  // namespace ranksieve
