// Layer norm, and attention over short sequences.
#pragma once

#include <cmath>

#include "kernels/activation.hpp"
#include "kernels/layout.hpp"
#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

// Rows of tokens. `step` leaves at least a vector of room after each row's values.
struct Tokens {
  float* data;
  Index step;
  float* operator[](Index row) const { return data + row * step; }
};

inline void add_rows(Tokens x, Tokens addend, Index rows, Index width) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < width; j += kLanes<float>) {
      store_first(x[i] + j, width - j, load(x[i] + j) + load(addend[i] + j));
    }
  }
}

// Normalises several rows at once, since one row is a single chain of dependent operations.
template <int Rows>
FASTCAST_INLINE void normalise_rows(const Dense<float>& layer, float epsilon, Tokens x,
                                    Tokens out) {
  using V = Vector<float>;
  constexpr Index lanes = kLanes<float>;
  const Index width = layer.outputs;
  const auto mean_of = [&](auto term, V* means) {
    FASTCAST_UNROLL
    for (int i = 0; i < Rows; ++i) means[i] = 0;
    for (Index j = 0; j < width; j += lanes) {
      FASTCAST_UNROLL
      for (int i = 0; i < Rows; ++i) means[i] += term(i, j);
    }
    FASTCAST_UNROLL
    for (int i = 0; i < Rows; ++i)
      means[i] = xsimd::reduce_add(means[i]) / static_cast<float>(width);
  };
  V mean[Rows], gain[Rows];
  mean_of([&](int i, Index j) { return load_first(x[i] + j, width - j); }, mean);
  mean_of(
      [&](int i, Index j) {
        const V deviation = load(x[i] + j) - mean[i];
        if (width - j >= lanes) return deviation * deviation;
        float squares[lanes];
        store(squares, deviation * deviation);
        return load_first(squares, width - j);
      },
      gain);
  FASTCAST_UNROLL
  for (int i = 0; i < Rows; ++i) gain[i] = V(1) / xsimd::sqrt(gain[i] + epsilon);
  for (Index j = 0; j < width; j += lanes) {
    const V weight = load(layer.panels + j), bias = load(layer.bias + j);
    FASTCAST_UNROLL
    for (int i = 0; i < Rows; ++i) {
      store_first(out[i] + j, width - j,
                  xsimd::fma((load(x[i] + j) - mean[i]) * gain[i], weight, bias));
    }
  }
}

// This may work in place, with `out` equal to x.
inline void layer_norm(const Dense<float>& layer, float epsilon, Tokens x, Tokens out, Index rows) {
  Index i = 0;
  for (; i + 4 <= rows; i += 4)
    normalise_rows<4>(layer, epsilon, {x[i], x.step}, {out[i], out.step});
  for (; i < rows; ++i) normalise_rows<1>(layer, epsilon, {x[i], x.step}, {out[i], out.step});
}

// Applies softmax(scale * logits) in place to each column of a (keys, panel) block.
template <int Vectors>
FASTCAST_INLINE void softmax_columns(float* logits, Index keys, float scale) {
  using V = Vector<float>;
  V top[Vectors], total[Vectors];
  const auto each = [&](auto body) {
    for (Index k = 0; k < keys; ++k) {
      FASTCAST_UNROLL
      for (int v = 0; v < Vectors; ++v) body(v, logits + k * kPanel<float> + v * kLanes<float>);
    }
  };
  for (int v = 0; v < Vectors; ++v) top[v] = load(logits + v * kLanes<float>), total[v] = 0;
  each([&](int v, float* at) { top[v] = xsimd::max(top[v], load(at)); });
  each([&](int v, float* at) {
    // The clamp changes nothing above rounding error, and avoids slow subnormal numbers.
    const V half = xsimd::max((load(at) - top[v]) * (scale / 2), V(-20.0f));
    const auto [power, p, q] = exp_of_twice<0>(half);
    const V scores = power * (q + p) / (q - p);
    total[v] += scores;
    store(at, scores);
  });
  for (int v = 0; v < Vectors; ++v) total[v] = V(1) / total[v];
  each([&](int v, float* at) { store(at, load(at) * total[v]); });
}

constexpr Index attention_scratch(Index width, Index keys) {
  return (width + keys) * kPanel<float>;
}

// Multi-head attention for one window. Lanes span the queries, so softmax needs no horizontal sum.
inline void attend(Tokens q, Index queries, Tokens k, Tokens v, Index keys, Index width,
                   Index heads, float scale, Tokens out, float* scratch) {
  constexpr Index panel = kPanel<float>, lanes = kLanes<float>;
  const Index size = width / heads;
  float *across = scratch, *scores = scratch + width * panel;
  alignas(64) const float zeros[panel]{};
  for (Index first = 0; first < queries; first += panel) {
    const Index count = smaller(panel, queries - first), vectors = divide_up(count, lanes);
    copy_block<float>({q[first], width, count, 1, q.step}, across, panel);
    for (Index head = 0; head < width; head += size) {
      multiply_add<float>({k.data + head, k.step, 1, across + head * panel, panel, size}, keys,
                          vectors, zeros, 0, scores, panel);
      with_constant<kTileVectors>(vectors,
                                  [&](auto n) { softmax_columns<n()>(scores, keys, scale); });
      // A partial vector spills into the next head's columns, which are overwritten afterwards.
      for (Index j = head; j < head + size; j += panel) {
        multiply_add<float>({scores, 1, panel, v.data + j, v.step, keys}, count,
                            divide_up(smaller(panel, head + size - j), lanes), zeros, 0,
                            out[first] + j, out.step);
      }
    }
  }
}

}  // namespace
}  // namespace fastcast
