// Does most of the sorting of a batch of short columns at once, for a Sorter to finish.
#pragma once

#include <span>

#include "columns/loader.h"
#include "rank/sorter.h"

namespace ranksieve {

class BatchKeys {
 public:
  // With more rows, the index leaves too few bits to tell values apart.
  static constexpr int32_t kMaxRows = 4096;

  // Takes the complete, usable columns among `lanes`, if there are enough to pay.
  void sort(std::span<const Column> columns, uint32_t lanes, int32_t n);

  // Empty for a column that wasn't taken.
  RoughOrder operator[](int lane) const { return {keys_of_[lane], index_bits_}; }

 private:
  AlignedBuffer<float> scratch_;
  AlignedBuffer<int32_t> keys_;
  const int32_t* keys_of_[ColumnLoader::kMaxBatch] = {};
  int index_bits_ = 0;
};

}  // namespace ranksieve
