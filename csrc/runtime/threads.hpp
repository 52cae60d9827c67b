// Splits a call among as many threads as its cost justifies.
#pragma once

#include <algorithm>
#include <exception>

#include "runtime/buffer.hpp"
#include "runtime/helpers.hpp"

namespace fastcast {

// Handing work to a running helper costs about a microsecond, and starting one costs tens.
constexpr double kCyclesPerThread = 1.2e4, kCyclesPerStart = 5e5;

// The estimated cost of a call, and the most threads that it may use.
struct Workload {
  double cycles;
  Index most_threads;

  // Returns the number of threads for work that divides into this many pieces.
  Index threads(Index pieces) const {
    const double worth = std::min<double>(most_threads, cycles / kCyclesPerThread);
    return std::max<Index>(1, std::min(pieces, static_cast<Index>(worth)));
  }
};

// Adds up the cost of back-to-back calls, so that a loop of small ones can start helpers.
// Concurrent callers may race on the total, which affects only that heuristic.
class RecentWork {
 public:
  explicit RecentWork(double cycles)
      : cycles_(cycles + (Clock::now() - ended_.load() < kIdleTimeout ? total_.load() : 0)) {
    total_ = cycles_;
  }
  ~RecentWork() { ended_ = Clock::now(); }
  Index threads_worth_starting() const { return static_cast<Index>(cycles_ / kCyclesPerStart); }

 private:
  const double cycles_;
  static inline std::atomic<double> total_{0};
  static inline std::atomic<Clock::time_point> ended_{};
};

template <class T>
Matrix<T> rows_of(const Matrix<T>& m, Index first, Index last) {
  return {m.data + first * m.row_step, last - first, m.columns, m.row_step, m.column_step};
}

// Hands out [0, count) in shrinking ranges that start on multiples of `grain`. Long ranges keep
// threads off each other's pages; short ones let them finish together.
class Ranges {
 public:
  Ranges(Index count, Index grain, Index shares) : count_(count), grain_(grain), shares_(shares) {}

  bool next(Index& first, Index& last) {
    first = taken_.load();
    do {
      if (first >= count_) return false;
      last = std::min(count_, first + ((count_ - first) / shares_ / grain_ + 1) * grain_);
    } while (!taken_.compare_exchange_weak(first, last));
    return true;
  }

 private:
  const Index count_, grain_, shares_;
  std::atomic<Index> taken_{0};
};

// Runs work() on this thread and up to `threads - 1` helpers. It must draw from a shared queue.
template <class Work>
void on_threads(Index threads, double cycles, Work work) {
  if (threads <= 1) return work();
  std::exception_ptr failure;
  std::atomic<bool> failed{false};
  auto guarded = [&] {
    try {
      work();
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  Task task{[](void* context) { (*static_cast<decltype(guarded)*>(context))(); }, &guarded};
  const RecentWork recent(cycles);
  run_with_helpers(task, threads - 1, recent.threads_worth_starting());
  if (failure) std::rethrow_exception(failure);
}

// Calls body(first, last, workspace) over [0, count), and returns whether every call returned true.
template <class T, class Body>
bool parallel_ranges(Index count, Index grain, Workload workload, Index workspace_size, Body body) {
  const Index threads = workload.threads((count + grain - 1) / grain);
  if (threads == 1) return body(Index{0}, count, Scratch<T>(workspace_size).data());
  Ranges ranges(count, grain, 2 * threads);
  std::atomic<bool> succeeded{true};
  on_threads(threads, workload.cycles, [&] {
    Scratch<T> workspace(workspace_size);
    for (Index first, last; ranges.next(first, last);) {
      if (!body(first, last, workspace.data())) succeeded = false;
    }
  });
  return succeeded;
}

}  // namespace fastcast
