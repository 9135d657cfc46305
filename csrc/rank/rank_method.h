#pragma once

namespace ranksieve {

enum class RankMethod { max, min, average, dense, ordinal };

}  // namespace ranksieve
