// Neighbours don't depend on y, so every response, and every permutation of it, is scored from one
// search. Each is a channel.
//
// Centring takes from a pair's loss the mean loss of all rows against the neighbour. Here the row's
// own mean is added back, which sums to the null loss. A pair of a row with itself then counts for
// nothing, and so do the means within a group of rows that are each other's neighbours.
#pragma once

#include "core/aligned.h"
#include "neighbors/loss.h"
#include "neighbors/pair_losses.h"

namespace ranksieve {

struct ChannelRequest {
  // Each channel's rank for every sample. A score is the mean over `nominal.size()` in a row.
  std::vector<const int32_t*> ranks;
  std::vector<bool> nominal;
  bool centered = false;
};

class Channels {
 public:
  Channels(const ChannelRequest& request, const RowOrder& order, int n_threads);

  int32_t size() const { return static_cast<int32_t>(responses_.size()); }
  int32_t n_scores() const { return size() / per_score_; }
  const Response& operator[](int32_t index) const { return *responses_[index]; }

 private:
  friend class ChannelLosses;
  void fill_means(int32_t channel);

  int32_t per_score_;
  std::vector<std::unique_ptr<Response>> responses_;
  std::vector<int32_t> caps_, rows_;
  AlignedBuffer<int32_t> ranks_;
  AlignedBuffer<double> means_;  // like the ranks; empty unless centred
  ChannelRanks by_row_;
};

// One column's running losses, one per channel. A row's weights must add up to 1.
class ChannelLosses {
 public:
  explicit ChannelLosses(const Channels& channels)
      : channels_(channels), losses_(channels.by_row_.stride) {}

  void clear();
  void add(int32_t channel, double loss) { losses_[channel] += loss; }
  // Each of `rows` gives this weight to each of `others` but itself.
  void add_links(std::span<const int32_t> rows, std::span<const int32_t> others, double weight);
  // Each row shares its weight among its others, or has itself for all of them and counts for
  // nothing. All of a column's fans have one width.
  void add_fan(const Fan& fan);
  // The members of each are each other's neighbours.
  void add_cliques(std::span<const Span> cliques, const int32_t* members);
  void add_graph(const NeighborGraph& graph);

  const std::vector<double>& losses();
  double score(int32_t index);

 private:
  void add_means(std::span<const int32_t> rows, const int32_t* counts, double scale);

  const Channels& channels_;
  std::vector<double> losses_;
  // How often the fans have chosen each row, less how many it chose. Only kept for centring.
  std::vector<int32_t> surplus_;
  int32_t fan_width_ = 0;
  std::vector<int32_t> neighbors_;
  std::vector<Span> large_cliques_;
  CliqueLosses cliques_;
};

}  // namespace ranksieve
