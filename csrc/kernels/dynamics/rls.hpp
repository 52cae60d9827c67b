// Recursive least squares by Givens rotations, which unlike a covariance update stay stable.
#pragma once

#include <cmath>

#include "kernels/dynamics/views.hpp"
#include "kernels/multiply.hpp"

namespace fastcast {
namespace {

// Scales the factor by `decay`, and rotates in `row`, whose entries before `first` are zero.
inline void add_row(const RlsState& rls, double* row, Index first, double decay) {
  using V = Vector<double>;
  const Index columns = rls.terms + rls.targets;
  for (Index j = first; j < rls.terms; ++j) {
    double* upper = rls.triangle + j * columns;
    const double a = decay * upper[j], b = row[j], length = std::sqrt(a * a + b * b);
    const double cosine = a / length, sine = b / length;
    upper[j] = length;
    for (Index i = j + 1; i < columns; i += kLanes<double>) {
      const V above = load_first(upper + i, columns - i) * decay, below = load(row + i);
      store_first(upper + i, columns - i, xsimd::fma(above, V(cosine), below * sine));
      store(row + i, xsimd::fnma(above, V(sine), below * cosine));
    }
  }
}

inline void solve_weights(const RlsState& rls) {
  const Index terms = rls.terms, columns = terms + rls.targets;
  for (Index j = terms - 1; j >= 0; --j) {
    const double* row = rls.triangle + j * columns;
    for (Index k = 0; k < rls.targets; ++k) {
      double* weights = rls.weights + k * terms;
      weights[j] = (row[terms + k] - dot(row + j + 1, weights + j + 1, terms - j - 1)) / row[j];
    }
  }
}

}  // namespace
}  // namespace fastcast
