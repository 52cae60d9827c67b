// The vector type of the instruction set being compiled, and the few operations that xsimd lacks.
// Every kernel has internal linkage: see add_instruction_set in CMakeLists.txt.
#pragma once

#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "kernels/views.hpp"

#if defined(_MSC_VER)
#define FASTCAST_INLINE __forceinline
#define FASTCAST_INLINE_LAMBDA
#define FASTCAST_COLD __declspec(noinline)
#define FASTCAST_UNROLL
#define FASTCAST_PREFETCH(address) static_cast<void>(address)
#else
#define FASTCAST_INLINE inline __attribute__((always_inline))
#define FASTCAST_INLINE_LAMBDA __attribute__((always_inline))
#define FASTCAST_COLD __attribute__((noinline, cold))
#define FASTCAST_UNROLL _Pragma("GCC unroll 16")
#define FASTCAST_PREFETCH(address) __builtin_prefetch(address)
#endif

namespace fastcast {
namespace {

template <class T>
using Vector = xsimd::batch<T>;
template <class T>
constexpr Index kLanes = Vector<T>::size;

constexpr int kRegisters = XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64 ? 32 : 16;

// The accumulators of a matrix product, kTileRows x kTileVectors, fill most of the registers.
#if XSIMD_WITH_AVX512F
constexpr int kTileRows = 8, kTileVectors = 3;
#elif XSIMD_WITH_AVX2
constexpr int kTileRows = 4, kTileVectors = 3;
#elif XSIMD_WITH_NEON64
constexpr int kTileRows = 4, kTileVectors = 4;
#else
constexpr int kTileRows = 4, kTileVectors = 2;
#endif
template <class T>
constexpr Index kPanel = kTileVectors * kLanes<T>;

constexpr Index smaller(Index a, Index b) { return a < b ? a : b; }
constexpr Index larger(Index a, Index b) { return a < b ? b : a; }
constexpr Index divide_up(Index n, Index by) { return (n + by - 1) / by; }
constexpr Index round_up(Index n, Index to) { return divide_up(n, to) * to; }

// Calls body with min(n, Most) as a compile-time constant.
template <int Most, class Body>
FASTCAST_INLINE void with_constant(Index n, Body&& body) {
  if constexpr (Most > 1) {
    if (n < Most) return with_constant<Most - 1>(n, body);
  }
  body(std::integral_constant<int, Most>{});
}

// Calls body with each constant below Count. GCC would merge a loop into the one around it, and
// then keep the sums in memory.
template <int Count, class Body>
FASTCAST_INLINE void unrolled(Body&& body) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(body);
    body(std::integral_constant<int, Count - 1>{});
  }
}

template <class T>
FASTCAST_INLINE Vector<T> load(const T* from) {
  return Vector<T>::load_unaligned(from);
}

template <class T>
FASTCAST_INLINE void store(T* to, Vector<T> value) {
  value.store_unaligned(to);
}

// GCC would rather load a vector anew for each of a few uses, and the loads then set the pace.
// With only 16 registers that is the lesser harm.
template <class T>
FASTCAST_INLINE Vector<T> in_register(Vector<T> value) {
#if XSIMD_WITH_AVX512F && defined(__GNUC__)
  auto held = value.data;
  asm("" : "+v"(held));
  return held;
#else
  return value;
#endif
}

// The vector of value(0), value(1) and so on. One that was loaded from scalar stores would stall.
template <class T, class Value>
FASTCAST_INLINE Vector<T> from_lanes(Value value) {
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) FASTCAST_INLINE_LAMBDA {
    return Vector<T>(value(static_cast<Index>(Lane))...);
  }(std::make_index_sequence<kLanes<T>>{});
}

#if XSIMD_WITH_AVX2 && !XSIMD_WITH_AVX512F
template <class T>
FASTCAST_INLINE __m256i first_lanes(Index n) {
  const int words = static_cast<int>(n * (sizeof(T) / 4));
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// Reads the first n >= 0 elements, a vector at most. Other lanes are zero.
template <class T>
FASTCAST_INLINE Vector<T> load_first(const T* from, Index n) {
  if (n >= kLanes<T>) return load(from);
#if XSIMD_WITH_AVX512F
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd((1u << n) - 1, from);
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1u << n) - 1, from);
#elif XSIMD_WITH_AVX2
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(from, first_lanes<T>(n));
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, first_lanes<T>(n));
#else
  const auto at = [&](Index i) { return i < n ? from[i] : T(0); };
  if constexpr (sizeof(T) == 8) return Vector<T>(at(0), T(0));
  if constexpr (sizeof(T) == 4) return Vector<T>(at(0), at(1), at(2), T(0));
#endif
}

// Writes the first n >= 0 lanes, a vector at most.
template <class T>
FASTCAST_INLINE void store_first(T* to, Index n, Vector<T> value) {
  if (n >= kLanes<T>) return store(to, value);
#if XSIMD_WITH_AVX512F
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(to, (1u << n) - 1, value);
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << n) - 1, value);
#else
  // AVX2 has a masked store, but it is microcoded on AMD.
  T lanes[kLanes<T>];
  store(lanes, value);
  FASTCAST_UNROLL
  for (Index i = 0; i < kLanes<T> - 1; ++i) {
    if (i < n) to[i] = lanes[i];
  }
#endif
}

// Records whether any value passed through it was NaN or infinite, for which x - x is NaN.
template <class T>
class FiniteCheck {
 public:
  FASTCAST_INLINE Vector<T> operator()(Vector<T> value) {
    residue_ = residue_ | (value - value);
    return value;
  }
  FASTCAST_INLINE bool all_finite() const { return !xsimd::any(xsimd::isnan(residue_)); }

 private:
  Vector<T> residue_{T(0)};
};

}  // namespace
}  // namespace fastcast
