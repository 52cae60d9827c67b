// Several vectors that take each step of a formula together. A processor looks only so far ahead,
// so a long chain of dependent steps leaves it idle unless other chains are written between them.
#pragma once

#include "kernels/simd.hpp"

namespace fastcast {
namespace {

template <class T, int Count>
struct Bundle {
  using value_type = T;
  Vector<T> parts[Count];

  Bundle() = default;
  // GCC's own copy would move the parts through memory, in pieces.
  FASTCAST_INLINE Bundle(const Bundle& other) {
    FASTCAST_UNROLL
    for (int i = 0; i < Count; ++i) parts[i] = other[i];
  }
  Bundle& operator=(const Bundle&) = default;
  FASTCAST_INLINE Bundle(T value) : Bundle(of([=](int) { return Vector<T>(value); })) {}

  template <class Part>
  static FASTCAST_INLINE Bundle of(Part part) {
    Bundle made;
    FASTCAST_UNROLL
    for (int i = 0; i < Count; ++i) made.parts[i] = part(i);
    return made;
  }

  FASTCAST_INLINE Vector<T> operator[](int i) const { return parts[i]; }

  using In = const Bundle&;
  friend FASTCAST_INLINE Bundle operator+(In a, In b) {
    return of([&](int i) { return a[i] + b[i]; });
  }
  friend FASTCAST_INLINE Bundle operator-(In a, In b) {
    return of([&](int i) { return a[i] - b[i]; });
  }
  friend FASTCAST_INLINE Bundle operator*(In a, In b) {
    return of([&](int i) { return a[i] * b[i]; });
  }
  friend FASTCAST_INLINE Bundle operator/(In a, In b) {
    return of([&](int i) { return a[i] / b[i]; });
  }
  friend FASTCAST_INLINE Bundle fma(In a, In b, In c) {
    return of([&](int i) { return fma(a[i], b[i], c[i]); });
  }
  friend FASTCAST_INLINE Bundle fnma(In a, In b, In c) {
    return of([&](int i) { return fnma(a[i], b[i], c[i]); });
  }
};

// Applies a function of one vector to a vector, or to each part of a bundle.
template <class T, class Function>
FASTCAST_INLINE Vector<T> each_part(Vector<T> x, Function function) {
  return function(x);
}

template <class T, int Count, class Function>
FASTCAST_INLINE Bundle<T, Count> each_part(const Bundle<T, Count>& x, Function function) {
  return Bundle<T, Count>::of([&](int i) FASTCAST_INLINE_LAMBDA { return function(x[i]); });
}

}  // namespace
}  // namespace fastcast
