// Recursive least squares by Givens rotations, which unlike a covariance update stay stable.
#pragma once

#include <cmath>

#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

// Multiplies the triangle by `fading` and rotates `row`, which is zero before `first`, into it.
inline void add_row(const Learner& learner, double* row, Index first, double fading) {
  using V = Vector<double>;
  const Index columns = learner.terms + learner.targets;
  for (Index j = first; j < learner.terms; ++j) {
    double* upper = learner.triangle + j * columns;
    const double a = fading * upper[j], b = row[j], length = std::sqrt(a * a + b * b);
    const double cosine = a / length, sine = b / length;
    upper[j] = length;
    for (Index i = j + 1; i < columns; i += kLanes<double>) {
      const V above = load_first(upper + i, columns - i) * fading, below = load(row + i);
      store_first(upper + i, columns - i, xsimd::fma(above, V(cosine), below * sine));
      store(row + i, xsimd::fnma(above, V(sine), below * cosine));
    }
  }
}

inline void solve_weights(const Learner& learner) {
  const Index terms = learner.terms, columns = terms + learner.targets;
  for (Index j = terms - 1; j >= 0; --j) {
    const double* row = learner.triangle + j * columns;
    for (Index k = 0; k < learner.targets; ++k) {
      double* weights = learner.weights + k * terms;
      weights[j] = (row[terms + k] - dot(row + j + 1, weights + j + 1, terms - j - 1)) / row[j];
    }
  }
}

}  // namespace
}  // namespace fastcast
