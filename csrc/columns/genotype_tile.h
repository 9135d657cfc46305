// Columns whose values are all 0, 1 or 2, as one byte each and row by row.
#pragma once

#include <array>
#include <vector>

#include "columns/loader.h"
#include "core/aligned.h"

namespace ranksieve {

// The weight of a column with this many rows of each genotype; NaN if it is constant.
double genotype_weight(std::array<int32_t, 3> counts, Scaling scaling);

class GenotypeTile {
 public:
  static constexpr int kLanes = 64;

  GenotypeTile(const Block& block, const RowOrder& order) : block_(block), order_(order) {}

  // Loads `count` columns from `first` and fills their missing values exactly as ColumnLoader does.
  // Returns a bit for each lane that holds genotypes; the other lanes hold nothing of use.
  uint64_t load(int64_t first, int count, uint64_t seed);

  const uint8_t* codes() const { return codes_.data(); }
  int32_t n_missing(int lane) const { return n_missing_[lane]; }

 private:
  struct Hole {
    int32_t position;
    uint8_t lane, code;
  };

  uint8_t* row(int32_t position) const { return codes_.data() + int64_t{position} * kLanes; }
  uint64_t lanes_that_start_well(int64_t first, int count) const;
  void copy_byte_rows(int64_t first, int count);
  void transpose_columns(int64_t first, int count);
  void convert_values(int64_t first, uint64_t lanes);
  uint64_t find_genotype_lanes() const;
  uint64_t fill_missing(int64_t first, uint64_t lanes, uint64_t seed);

  const Block& block_;
  const RowOrder& order_;
  AlignedBuffer<uint8_t> codes_;
  std::vector<int32_t> position_of_stored_;
  std::vector<Hole> holes_;
  int32_t n_missing_[kLanes];
};

}  // namespace ranksieve
