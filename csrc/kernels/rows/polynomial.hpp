// Polynomial features, and polynomial scores that never form them.
#pragma once

#include "kernels/multiply.hpp"
#include "kernels/rows/views.hpp"

namespace fastcast {
namespace {

// Computes the higher monomials from those of degree 1, and returns whether all are finite.
template <class T>
bool expand_polynomial(const Polynomial& polynomial, T* monomials, Index step, Index rows) {
  FiniteCheck<T> check;
  // Looping over rows innermost lets a segment's stores complete before a later one loads them.
  for (const Segment* at = polynomial.segments; at < polynomial.segments + polynomial.segment_count;
       ++at) {
    const Segment segment = *at;
    const Index whole = segment.length / kLanes<T> * kLanes<T>, rest = segment.length - whole;
    for (Index i = 0; i < rows; ++i) {
      T* row = monomials + i * step;
      const Vector<T> factor(row[segment.factor]);
      const T* from = row + segment.source;
      T* to = row + segment.target;
      for (Index j = 0; j < whole; j += kLanes<T>) {
        FASTCAST_PREFETCH(to + j + rows * step);
        store(to + j, check(factor * load(from + j)));
      }
      FASTCAST_PREFETCH(to + whole + rows * step);
      if (rest) store_first(to + whole, rest, check(factor * load_first(from + whole, rest)));
    }
  }
  return check.all_finite();
}

// Horner's rule over the last factor: the sum over stems of
//   stem * (its coefficient + sum over j >= first of the next coefficient * x[j]).
// `coefficient(row, k)` and `input(j, v)` give vectors, and `values` has room for every stem's.
// With few outputs, up to `Siblings` stems run together, so that enough sums are in flight.
template <int Outputs, int Vectors, int Siblings, class T, class Coefficient, class Input,
          class Finish>
FASTCAST_INLINE void horner(const RowPlan<T>& model, const T* readout, T* values,
                            Coefficient coefficient, Input input, Finish finish) {
  const Index inputs = model.inputs, step = model.readout_width,
              stems = model.polynomial.stem_count;
  const Stem* stem = model.polynomial.stems;
  const T* top = readout + stems * step;
  Vector<T> total[Outputs][Vectors], x[Vectors];
  const auto each = [](auto body) FASTCAST_INLINE_LAMBDA {
    FASTCAST_UNROLL
    for (int k = 0; k < Outputs; ++k) {
      FASTCAST_UNROLL
      for (int v = 0; v < Vectors; ++v) body(k, v);
    }
  };
  Index s = 0;
  // Each of these stems starts one input later than the one before.
  const auto add_stems = [&](auto count) FASTCAST_INLINE_LAMBDA {
    const Index first = stem->first;
    Vector<T> inner[count()][Outputs][Vectors];
    const T* next[count()];
    unrolled<count()>([&](auto g) FASTCAST_INLINE_LAMBDA {
      each([&](int k, int v) { inner[g][k][v] = coefficient(readout, k); });
      readout += step;
      next[g] = top;
      top += (inputs - first - g) * step;
    });
    const auto add_input = [&](Index j, auto started) FASTCAST_INLINE_LAMBDA {
      FASTCAST_UNROLL
      for (int v = 0; v < Vectors; ++v) x[v] = in_register(input(j, v));
      unrolled<started()>([&](auto g) FASTCAST_INLINE_LAMBDA {
        each([&](int k, int v) {
          inner[g][k][v] = xsimd::fma(coefficient(next[g], k), x[v], inner[g][k][v]);
        });
        next[g] += step;
      });
    };
    unrolled<count()>([&](auto g) FASTCAST_INLINE_LAMBDA {
      if constexpr (g() > 0) add_input(first + g - 1, g);
    });
    for (Index j = first + count - 1; j < inputs; ++j) add_input(j, count);
    unrolled<count()>([&](auto g) FASTCAST_INLINE_LAMBDA {
      FASTCAST_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        x[v] = s ? input(stem->factor, v) : Vector<T>(T(1));
        if (stem->parent) x[v] *= load(values + (stem->parent * Vectors + v) * kLanes<T>);
        if (stem->first == inputs) store(values + (s * Vectors + v) * kLanes<T>, x[v]);
      }
      each([&](int k, int v) { total[k][v] = xsimd::fma(x[v], inner[g][k][v], total[k][v]); });
      ++s, ++stem;
    });
  };
  each([&](int k, int v) { total[k][v] = Vector<T>(T(0)); });
  while (s < stems) {
    // From stem to stem `first` rises by at most 1, so the last of a run tells whether all do.
    constexpr int last = Siblings - 1;
    if (last && s + last < stems && stem[last].first == stem->first + last) {
      add_stems(std::integral_constant<int, Siblings>{});
    } else {
      add_stems(std::integral_constant<int, 1>{});
    }
  }
  each([&](int k, int v) { finish(k, v, total[k][v]); });
}

// Forms the monomials once for all outputs, a block at a time, and multiplies.
template <int Vectors, class T>
void score_by_products(const RowPlan<T>& model, const T* x, T* y, T* stem_values) {
  constexpr Index width = Vectors * kLanes<T>, most = 96;
  const Index panel = model.readout_width, stem_count = model.polynomial.stem_count;
  const Stem* stems = model.polynomial.stems;
  const auto product = [](const T* a, const T* b, T* to) {
    FASTCAST_UNROLL
    for (Index at = 0; at < width; at += kLanes<T>) store(to + at, load(a + at) * load(b + at));
  };
  Index term = 0;
  const auto add_terms = [&](const T* values, Index count) {
    for (Index k = 0; k < model.outputs; k += panel) {
      multiply_add<T>(
          {model.readout + k * model.terms + term * panel, 1, panel, values, width, count},
          smaller(panel, model.outputs - k), Vectors, y + k * width, width, y + k * width, width);
    }
    term += count;
  };
  for (Index at = 0; at < model.outputs * width; ++at) y[at] = 0;
  for (Index at = 0; at < width; ++at) stem_values[at] = 1;
  for (Index s = 1; s < stem_count; ++s) {
    product(stem_values + stems[s].parent * width, x + stems[s].factor * width,
            stem_values + s * width);
  }
  for (Index s = 0; s < stem_count; s += most)
    add_terms(stem_values + s * width, smaller(most, stem_count - s));
  alignas(64) T block[most * width];
  Index held = 0;
  for (Index s = 0; s < stem_count; ++s) {
    for (Index j = stems[s].first; j < model.inputs; ++j) {
      product(stem_values + s * width, x + j * width, block + held * width);
      if (++held == most) add_terms(block, most), held = 0;
    }
  }
  if (held) add_terms(block, held);
}

// This many sums for each vector of a tile hide the latency of a multiply-add, and fit in
// registers. Each sibling also needs room for its own stem.
constexpr int kHornerSums = 4, kMostSiblings = kRegisters > 16 ? 4 : 3;

// Scores a tile in lane form: x is (inputs, Vectors * lanes) and y (outputs, Vectors * lanes).
template <int Vectors, class T>
void score_polynomial_lanes(const RowPlan<T>& model, const T* x, T* y, T* scratch) {
  if (model.forms_monomials && Vectors > 1) {
    return score_by_products<Vectors>(model, x, y, scratch);
  }
  constexpr int group = smaller(kLanes<T>, Vectors == 1 ? kTileRows : kHornerSums);
  constexpr Index width = Vectors * kLanes<T>;
  for (Index first = 0; first < model.outputs; first += group) {
    with_constant<group>(model.outputs - first, [&](auto count) {
      const Index within = first % kLanes<T>;
      horner<count(), Vectors, (Vectors > 1 ? smaller(kHornerSums / count(), kMostSiblings) : 1)>(
          model, model.readout + (first - within) * model.terms + within, scratch,
          [](const T* row, int k) { return Vector<T>(row[k]); },
          [=](Index j, int v) { return load(x + j * width + v * kLanes<T>); },
          [=](int k, int v, Vector<T> sum) {
            store(y + (first + k) * width + v * kLanes<T>, sum);
          });
    });
  }
}

// Scores one row, vectorised over the outputs. y must be padded to whole vectors.
template <class T>
FASTCAST_INLINE void score_polynomial_row(const RowPlan<T>& model, const T* x, T* y, T* scratch) {
  constexpr Index lanes = kLanes<T>;
  const Index panel_size = model.terms * lanes;
  for (Index first = 0; first < model.outputs; first += kTileRows * lanes) {
    with_constant<kTileRows>(divide_up(model.outputs - first, lanes), [&](auto vectors) {
      horner<vectors(), 1, 1>(
          model, model.readout + first * model.terms, scratch,
          [=](const T* row, int k) { return load(row + k * panel_size); },
          [=](Index j, int) { return Vector<T>(x[j]); },
          [=](int k, int, Vector<T> sum) { store(y + first + k * lanes, sum); });
    });
  }
}

}  // namespace
}  // namespace fastcast
