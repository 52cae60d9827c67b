// Storage that starts on a cache line.
#pragma once

#include <memory>
#include <new>
#include <vector>

#include "kernels/views.hpp"

namespace fastcast {

// No SIMD vector has more elements than this, so this much padding covers any overrun.
constexpr Index kWidestVector = 16;

template <class T>
struct CacheAligned {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};
  CacheAligned() = default;
  template <class U>
  CacheAligned(const CacheAligned<U>&) {}
  T* allocate(std::size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), kLine)); }
  void deallocate(T* at, std::size_t) { ::operator delete(at, kLine); }
  bool operator==(const CacheAligned&) const = default;
};

template <class T>
using Buffer = std::vector<T, CacheAligned<T>>;

template <class T>
Buffer<T> padded(const T* values, Index n, Index padding = kWidestVector) {
  Buffer<T> copy(values, values + n);
  copy.resize(n + padding);
  return copy;
}

// Uninitialised working memory, on the stack when it is small.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index n) : data_(n <= kLocal ? local_ : CacheAligned<T>().allocate(n)) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != local_) CacheAligned<T>().deallocate(data_, 0);
  }
  T* data() { return data_; }

 private:
  static constexpr Index kLocal = 16384 / sizeof(T);
  alignas(64) T local_[kLocal];
  T* data_;
};

}  // namespace fastcast
