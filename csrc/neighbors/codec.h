// Whole-matrix results of one neighbour search.
#pragma once

#include "neighbors/channels.h"
#include "neighbors/space.h"
#include "rank/response.h"

namespace ranksieve {

// The unconditional coefficient T(y, points).
double codec(const Points& points, const Response& y, Ties ties, uint64_t seed, int n_threads);

// Each of the channels' scores, from k neighbours.
void channel_codec(const Points& points, const ChannelRequest& request, int32_t k, int n_threads,
                   double* out);

}  // namespace ranksieve
