// Threads that live for one call. With no pool there is nothing to repair after a fork, and
// nothing that concurrent callers share.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#endif

#include "runtime/buffer.hpp"

namespace fastcast {

// Starting and joining a thread costs tens of microseconds; this is several times that.
constexpr double kCyclesPerThread = 3e5;

inline Index threads_worth(double cycles, Index most) {
  return std::max<Index>(1, static_cast<Index>(std::min<double>(most, cycles / kCyclesPerThread)));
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

// Linux may queue a new thread behind its creator for milliseconds while other CPUs sleep, above
// all in a virtual machine. Briefly barring the creator's CPU moves the thread at once.
inline void move_off_this_cpu([[maybe_unused]] std::thread& thread) {
#ifdef __linux__
  cpu_set_t allowed;
  const int here = sched_getcpu();
  if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(here, &others);
  if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others)) return;
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

// Runs work() on `threads` threads, this one among them.
template <class Work>
void on_threads(Index threads, Work work) {
  if (threads <= 1) return work();
  std::exception_ptr failure;
  std::mutex failure_lock;
  const auto guarded = [&] {
    try {
      work();
    } catch (...) {
      const std::lock_guard hold(failure_lock);
      failure = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    while (static_cast<Index>(helpers.size()) < threads - 1) {
      move_off_this_cpu(helpers.emplace_back(guarded));
    }
  } catch (const std::system_error&) {
    // At the process's limit on threads, those that did start take all the work.
  }
  guarded();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

// Calls body(first, last, workspace) over [0, count), and says whether every call returned true.
template <class T, class Body>
bool parallel_ranges(Index count, Index grain, Index threads, Index workspace_size, Body body) {
  threads = std::min(threads, (count + grain - 1) / grain);
  if (threads <= 1) return body(Index{0}, count, Scratch<T>(workspace_size).data());
  Ranges ranges(count, grain, 2 * threads);
  std::atomic<bool> succeeded{true};
  on_threads(threads, [&] {
    Scratch<T> workspace(workspace_size);
    for (Index first, last; ranges.next(first, last);) {
      if (!body(first, last, workspace.data())) succeeded = false;
    }
  });
  return succeeded;
}

}  // namespace fastcast
