// A basis V of the directions that an active set leaves free, with V H V' = I for a Hessian H.
// Newton's step within them is then -V' V g, and each change of the set costs two products with V.
#pragma once

#include <cmath>

#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

// out[i] = the dot product of row i and x, over the first `extent` columns.
inline void times_rows(const double* rows, Index count, Index stride, const double* x, Index extent,
                       double* out) {
  for (Index i = 0; i < count; i += 4, rows += 4 * stride) {
    with_constant<4>(count - i, [&](auto height) FASTCAST_INLINE_LAMBDA {
      dots<height()>(rows, stride, x, round_up(extent, kLanes<double>), out + i);
    });
  }
}

// out = the sum of weights[i] * row i, over the first `extent` columns.
inline void sum_rows(const double* rows, Index count, Index stride, const double* weights,
                     Index extent, double* out) {
  for (Index j = 0; j < extent; j += kPanel<double>) {
    with_constant<kTileVectors>(
        divide_up(extent - j, kLanes<double>), [&](auto vectors) FASTCAST_INLINE_LAMBDA {
          multiply_tile<1, vectors(), double>(
              {weights, 0, 1, rows + j, stride, count}, [](int, int) { return Vector<double>(0); },
              [&](int, int v, Vector<double> sum) { store(out + j + v * kLanes<double>, sum); });
        });
  }
}

// Adds by * weights[i] * x to each row i.
inline void add_outer(double* rows, Index count, Index stride, double by, const double* weights,
                      const double* x, Index extent) {
  for (Index i = 0; i < count; ++i, rows += stride) {
    const Vector<double> factor(by * weights[i]);
    for (Index j = 0; j < extent; j += kLanes<double>)
      store(rows + j, xsimd::fma(factor, load(x + j), load(rows + j)));
  }
}

struct ConjugateBasis {
  // Rounding cannot resolve a smaller share of a direction's curvature.
  static constexpr double kLeastCurvature = 1e-11;

  double *hessian, *rows;  // each (stride, stride)
  double *weights, *sum;   // working vectors
  Index stride;
  Index rank = 0;
  Index extent = 0;  // the rows are zero from this column on

  // Frees the direction that moves variables first, first + step, ..., last together.
  void add(Index first, Index last, Index step) {
    using V = Vector<double>;
    if (rank == stride) return;  // only if underflow has hidden a direction from `fix`
    extent = larger(extent, last + 1);
    const double* curvature = hessian + first * stride;
    if (last > first) {
      for (Index j = 0; j < extent; j += kLanes<double>) {
        V total(0.0);
        for (Index i = first; i <= last; i += step) total += load(hessian + i * stride + j);
        store(sum + j, total);
      }
      curvature = sum;
    }
    double whole = 0, explained = 0;
    for (Index i = first; i <= last; i += step) whole += curvature[i];
    times_rows(rows, rank, stride, curvature, extent, weights);
    for (Index i = 0; i < rank; ++i) explained += weights[i] * weights[i];
    const double least = kLeastCurvature * whole, rest = whole - explained;
    const double scale = 1 / std::sqrt(rest > least ? rest : least);
    double* row = rows + rank * stride;
    sum_rows(rows, rank++, stride, weights, extent, row);
    for (Index j = 0; j < stride; j += kLanes<double>)
      store(row + j, j < extent ? load(row + j) * -scale : V(0.0));
    for (Index i = first; i <= last; i += step) row[i] += scale;
  }

  // Fixes a variable, or its difference from `other` if that is not negative. A Householder
  // reflection leaves the last row as the only one that moves it.
  void fix(Index variable, Index other) {
    double square = 0;
    for (Index i = 0; i < rank; ++i) {
      weights[i] = rows[i * stride + variable] - (other < 0 ? 0 : rows[i * stride + other]);
      square += weights[i] * weights[i];
    }
    if (!(square > 0)) return;
    const double last = weights[rank - 1];
    const double norm = last < 0 ? -std::sqrt(square) : std::sqrt(square);
    weights[rank - 1] += norm;
    sum_rows(rows, rank, stride, weights, extent, sum);
    add_outer(rows, --rank, stride, -1 / (square + norm * last), weights, sum, extent);
  }

  // Adds weight * a a' to the Hessian. Returns false, with nothing changed, if a negative weight
  // takes so much of the curvature that the rest would be mostly rounding.
  bool add_curvature(double weight, const double* a, Index length) {
    constexpr double kLeastKept = 1e-7;
    times_rows(rows, rank, stride, a, length, weights);
    double square = 0;
    for (Index i = 0; i < rank; ++i) square += weights[i] * weights[i];
    if (!(1 + weight * square > kLeastKept)) return false;
    const double root = std::sqrt(1 + weight * square);
    add_outer(hessian, length, stride, weight, a, a, length);
    sum_rows(rows, rank, stride, weights, extent, sum);
    add_outer(rows, rank, stride, -weight / (root * (1 + root)), weights, sum, extent);
    return true;
  }

  // Writes the step that undoes the gradient within the free directions, with its sign reversed.
  void solve(const double* gradient, double* out) const {
    times_rows(rows, rank, stride, gradient, stride, weights);
    sum_rows(rows, rank, stride, weights, stride, out);
  }
};

}  // namespace
}  // namespace fastcast
