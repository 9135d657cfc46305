#include "panel/kept_distances.h"

#include "core/simd.h"

namespace ranksieve {
namespace {

constexpr int kFloats = kWidth<float>, kVectors = kPanelLanes / kFloats;

// A float for each candidate.
struct Lanes {
  Vec<float> parts[kVectors];
};

// The squared distances of two rows, under the base with each candidate.
inline Lanes distances_to(const float* own, const float* other, float in_base) {
  Lanes distances;
  for (int v = 0; v < kVectors; ++v) {
    const Vec<float> gap = load(own + v * kFloats) - load(other + v * kFloats);
    distances.parts[v] = in_base + gap * gap;
  }
  return distances;
}

inline bool any_at_most(const Lanes& a, const Lanes& b) {
  uint32_t lanes = 0;
  for (int v = 0; v < kVectors; ++v) lanes |= lanes_at_most(a.parts[v], b.parts[v]);
  return lanes;
}

inline bool any_below(const Lanes& a, const Lanes& b) {
  uint32_t at_least = (1u << kFloats) - 1;
  for (int v = 0; v < kVectors; ++v) at_least &= lanes_at_most(b.parts[v], a.parts[v]);
  return at_least != (1u << kFloats) - 1;
}

inline float largest(const Lanes& lanes) {
  Vec<float> all = lanes.parts[0];
  for (int v = 1; v < kVectors; ++v) all = greater(all, lanes.parts[v]);
  float values[kFloats];
  store(values, all);
  for (int half = kFloats / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) values[i] = greater(values[i], values[i + half]);
  }
  return values[0];
}

// Inserts each lane's distance among its k least, which are sorted.
inline void insert(Lanes* least, int32_t k, Lanes distances) {
  for (int32_t i = 0; i < k; ++i) {
    for (int v = 0; v < kVectors; ++v) {
      const Vec<float> held = least[i].parts[v];
      least[i].parts[v] = lesser(held, distances.parts[v]);
      distances.parts[v] = greater(held, distances.parts[v]);
    }
  }
}

}  // namespace

template <Isa>
void add_to_rows(const KeptDistances& distances, const float* column, int32_t begin, int32_t end) {
  for (int32_t row = begin; row < end; ++row) {
    float* const values = distances.values + int64_t{row} * distances.stride;
    const float own = column[row];
    for (int32_t other = 0; other < distances.stride; other += kFloats) {
      const Vec<float> gap = load(column + other) - own;
      store(values + other, load(values + other) + gap * gap);
    }
  }
}

template <Isa>
void match_row(const MatchQuery& query, int32_t row, int32_t first, int32_t* contenders,
               float* shares) {
  const int32_t k = query.k, stride = query.distances.stride;
  const float* const in_base = query.distances.values + int64_t{row} * stride;
  const auto distances = [&](int32_t other) {
    return distances_to(query.candidates + row * kPanelLanes,
                        query.candidates + other * kPanelLanes, in_base[other]);
  };

  // Find each lane's k-th distance. A candidate only lengthens distances, so a row that is farther
  // in the base than every lane's k-th is passed over. The limit starts below the diagonal's value.
  float limit = __FLT_MAX__;
  Lanes least[kMostPanelNeighbors];
  for (int32_t i = 0; i < k; ++i) {
    for (Vec<float>& part : least[i].parts) part = splat(limit);
  }
  const Lanes& kth = least[k - 1];
  int32_t n_contenders = 0;
  for (int32_t done = 0, start = first - first % kFloats; done < stride; done += kFloats) {
    bool has_changed = false;
    for (uint32_t near = lanes_at_most(load(in_base + start), splat(limit)); near;
         near &= near - 1) {
      const int32_t other = start + __builtin_ctz(near);
      const Lanes found = distances(other);
      contenders[n_contenders] = other;
      n_contenders += any_at_most(found, kth);
      if (!any_below(found, kth)) continue;
      insert(least, k, found);
      has_changed = true;
    }
    if (has_changed) limit = largest(kth);
    if ((start += kFloats) == stride) start = 0;
  }

  // Count the rows that are nearer than it and those that tie with it, in all and of this class.
  Lanes nearer{}, tied{}, nearer_matches{}, tied_matches{};
  for (int32_t i = 0; i < n_contenders; ++i) {
    const Lanes found = distances(contenders[i]);
    const float matches = query.classes[contenders[i]] == query.classes[row];
    for (int v = 0; v < kVectors; ++v) {
      const Vec<float> is_nearer = found.parts[v] < kth.parts[v] ? splat(1.f) : splat(0.f);
      const Vec<float> is_tied = found.parts[v] == kth.parts[v] ? splat(1.f) : splat(0.f);
      nearer.parts[v] += is_nearer;
      tied.parts[v] += is_tied;
      nearer_matches.parts[v] += matches * is_nearer;
      tied_matches.parts[v] += matches * is_tied;
    }
  }
  const float count = static_cast<float>(k);
  for (int v = 0; v < kVectors; ++v) {
    const Vec<float> of_ties = (count - nearer.parts[v]) * tied_matches.parts[v] / tied.parts[v];
    store(shares + v * kFloats, (nearer_matches.parts[v] + of_ties) / count);
  }
}

template void add_to_rows<kIsa>(const KeptDistances&, const float*, int32_t, int32_t);
template void match_row<kIsa>(const MatchQuery&, int32_t, int32_t, int32_t*, float*);

}  // namespace ranksieve
