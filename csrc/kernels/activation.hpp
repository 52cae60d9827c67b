// Activations, each within a few ulp over the whole range.
#pragma once

#include <cmath>

#include "kernels/bundle.hpp"

namespace fastcast {
namespace {

// exp(2x) = power * (q + p) / (q - p), with `power` a power of two. Leaving the ratio undivided
// lets tanh and sigmoid each finish with a single division.
template <class V>
struct ExpRatio {
  V power, p, q;
};

// `power` is multiplied by 2^Lift, which keeps it from becoming subnormal when exp(2x) is tiny.
template <int Lift, class V, class T = typename V::value_type>
FASTCAST_INLINE ExpRatio<V> exp_of_twice(V x) {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr bool wide = sizeof(T) == 8;
  constexpr int mantissa = wide ? 52 : 23, exponent_bias = wide ? 1023 : 127;
  // Adding this rounds to an integer and leaves the biased exponent in the lowest bits.
  constexpr T rounder = T(Bits(3) << (mantissa - 1)) + exponent_bias + Lift;
  constexpr T half_ln2_high = wide ? 0x1.62e42feep-2 : 0x1.62e4p-2;
  constexpr T half_ln2_low = wide ? 0x1.a39ef35793c76p-34 : 0x1.7f7d1cp-21;

  const V rounded = fma(x, V(T(2.8853900817779268)), V(rounder));
  const V n = rounded - V(rounder);
  const V power = each_part(rounded, [](Vector<T> part) {
    return xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(part) << int{mantissa});
  });
  // One step of range reduction is accurate enough for tanh, but the sigmoid's tail needs two.
  V t = fnma(n, V(Lift ? half_ln2_high : half_ln2_high + half_ln2_low), x);
  if constexpr (Lift) t = fnma(n, V(half_ln2_low), t);

  // p / q is tanh(t) on |t| <= ln(2) / 4, to a tenth of an ulp.
  const V z = t * t;
  if constexpr (wide) {
    const V constant(945.6620924502113);
    return {power, t * fma(z + V(105.06304932395882), z, constant),
            fma(fma(z, V(15.006303277216263), V(420.28374680735834)), z, constant)};
  } else {
    return {power, t * (z + V(15.0f)), fma(z, V(6.0f), V(15.0f))};
  }
}

template <class T, class V>
FASTCAST_INLINE V clamp(V x, T low, T high) {
  return each_part(x, [=](Vector<T> part) {
    return xsimd::min(xsimd::max(part, Vector<T>(low)), Vector<T>(high));
  });
}

template <class V, class T = typename V::value_type>
FASTCAST_INLINE V fast_tanh(V x) {
  const auto [power, p, q] = exp_of_twice<0>(clamp<T>(x, -20, 20));
  // This grouping avoids cancellation near zero, where `below` is exactly 0.
  const V below = power - T(1), above = power + T(1);
  return fma(below, q, above * p) / fma(above, q, below * p);
}

// It levels off just before float32 would overflow.
template <class T>
FASTCAST_INLINE Vector<T> fast_sinh(Vector<T> x) {
  const auto [power, p, q] = exp_of_twice<0>(clamp<T>(x, -80, 80) * T(0.5));
  const Vector<T> below = power - T(1), above = power + T(1);
  const Vector<T> product = (power + power) * (q + p) * (q - p);
  return fma(below, q, above * p) / product * fma(above, q, below * p);
}

template <class V, class T = typename V::value_type>
FASTCAST_INLINE V fast_sigmoid(V x) {
  constexpr T underflow = sizeof(T) == 8 ? -746 : -105;
  const auto [power, p, q] = exp_of_twice<56>(clamp<T>(x, underflow, 40) * T(0.5));
  const V rising = power * (q + p);
  return rising / fma(q - p, V(T(0x1p56)), rising);
}

// Cody-Waite reduction: pi is split into pieces whose products with a small integer are exact.
constexpr double kPiForDouble[]{0x1.921fb54p+1, 0x1.10b46118p-29, 0x1.313198ap-60,
                                0x1.701b839a25205p-91};
constexpr float kPiForFloat[]{0x1.92p+1, 0x1.fb4p-11, 0x1.444p-23, 0x1.68cp-38, 0x1.1a6264p-53};

// The coefficient of x^(2k + 1) in sin(x).
constexpr double sine_term(int k) { return k ? -sine_term(k - 1) / (2 * k * (2 * k + 1)) : 1; }

template <int K, int Last, class T>
FASTCAST_INLINE Vector<T> sine_series(Vector<T> square) {
  constexpr T term = sine_term(K);
  if constexpr (K == Last) {
    return term;
  } else {
    return xsimd::fma(sine_series<K + 1, Last>(square), square, Vector<T>(term));
  }
}

template <class T>
FASTCAST_COLD Vector<T> scalar_sine(Vector<T> x) {
  T lanes[kLanes<T>];
  store(lanes, x);
  for (T& lane : lanes) lane = static_cast<T>(std::sin(static_cast<double>(lane)));
  return load(lanes);
}

// xsimd's own sine is off by over 10 ulp near some multiples of pi.
template <class T>
FASTCAST_INLINE Vector<T> fast_sin(Vector<T> x) {
  using V = Vector<T>;
  using Bits = xsimd::as_unsigned_integer_t<T>;
  constexpr bool wide = sizeof(T) == 8;
  constexpr T rounder = wide ? 0x3p51 : 0x3p22, reducible = wide ? 0x1p24 : 0x1p14;
  const V rounded = xsimd::fma(x, V(T(0.3183098861837907)), V(rounder)), n = rounded - V(rounder);
  V r = x;
  const auto reduce = [&](const auto& pieces) {
    FASTCAST_UNROLL
    for (const T piece : pieces) r = xsimd::fnma(n, V(piece), r);
  };
  if constexpr (wide) reduce(kPiForDouble);
  if constexpr (!wide) reduce(kPiForFloat);
  r ^= xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(rounded) << (8 * sizeof(T) - 1));
  const V square = r * r, sine = xsimd::fma(sine_series<1, wide ? 10 : 6>(square) * square, r, r);
  const auto huge = xsimd::abs(x) > V(reducible);
  return xsimd::any(huge) ? xsimd::select(huge, scalar_sine(x), sine) : sine;
}

// Calls body with the activation as a function of one vector, and with its derivative as a
// function of the activation's input and output. Those with long formulas also take a Bundle.
template <class T = double, class Body>
FASTCAST_INLINE void with_activation_and_slope(Activation activation, Body&& body) {
  using V = Vector<T>;
  switch (activation) {
    case Activation::identity:
      return body([](V x) { return x; }, [](V, V) { return V(T(1)); });
    case Activation::relu:
      return body([](V x) { return xsimd::max(x, V(T(0))); },
                  [](V x, V) { return xsimd::select(x > V(T(0)), V(T(1)), V(T(0))); });
    case Activation::tanh:
      return body([](auto x) FASTCAST_INLINE_LAMBDA { return fast_tanh(x); },
                  [](V, V h) { return T(1) - h * h; });
    case Activation::sigmoid:
      return body([](auto x) FASTCAST_INLINE_LAMBDA { return fast_sigmoid(x); },
                  [](V, V h) { return h * (T(1) - h); });
    case Activation::sin:
      return body([](V x) { return fast_sin(x); },
                  [](V x, V) { return fast_sin(x + T(1.5707963267948966)); });
    case Activation::cube:
      return body([](V x) { return x * x * x; }, [](V x, V) { return T(3) * x * x; });
  }
}

template <class T, class Body>
FASTCAST_INLINE void with_activation(Activation activation, Body&& body) {
  with_activation_and_slope<T>(activation,
                               [&](auto function, auto) FASTCAST_INLINE_LAMBDA { body(function); });
}

// As many vectors as the registers hold, with their intermediate values.
constexpr int kActivatedTogether = kRegisters / 5;

// Applies the activation in place to `rows` rows of `vectors` whole vectors.
template <class T>
void activate(Activation activation, T* values, Index step, Index rows, Index vectors) {
  if (activation == Activation::identity) return;
  with_activation<T>(activation, [&](auto function) {
    for (Index row = 0; row < rows; ++row) {
      T* at = values + row * step;
      Index left = vectors;
      using Several = Bundle<T, kActivatedTogether>;
      if constexpr (std::is_invocable_v<decltype(function), Several>) {
        for (; left >= kActivatedTogether; left -= kActivatedTogether) {
          const Several done =
              function(Several::of([=](int i) { return load(at + i * kLanes<T>); }));
          FASTCAST_UNROLL
          for (int i = 0; i < kActivatedTogether; ++i, at += kLanes<T>) store(at, done[i]);
        }
      }
      for (; left > 0; --left, at += kLanes<T>) store(at, function(load(at)));
    }
  });
}

}  // namespace
}  // namespace fastcast
