// Threads that start when there is work and end a moment after it. Calls in a loop find them still
// running, and an idle process has none.
#pragma once

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <system_error>
#include <thread>

#if __has_include(<pthread.h>)
#include <pthread.h>
#include <sched.h>
#endif

#include "kernels/views.hpp"

namespace fastcast {

using Clock = std::chrono::steady_clock;

constexpr Index kMostHelpers = 255;
constexpr std::chrono::microseconds kLinger{200};

// Work that any number of threads may join. It must not throw.
struct Task {
  void (*run)(void* context);
  void* context;
  std::fenv_t rounding{};  // the caller's, which torch for one may change
  std::atomic<Index> helpers_done{0};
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

// The place of one helper. It holds null while there is no thread, `idle` or `busy` while there is
// one, and a task from its offer until that is taken or withdrawn. No lock is ever held.
class alignas(64) Seat {
 public:
  bool offer_if_idle(Task& task) { return change(&idle, &task); }

  bool is_empty() const { return state_ == nullptr; }

  bool start(Task& task) {
    if (!change(nullptr, &task)) return false;
    try {
      std::thread thread([this] { serve(); });
      move_off_this_cpu(thread);
      thread.detach();
      return true;
    } catch (const std::exception&) {
      // At the process's limit on threads, those that did start take all the work.
      vacate();
      return false;
    }
  }

  // Says whether the task was still waiting, so that its helper will never touch it.
  bool withdraw(Task& task) { return change(&task, &idle); }

  void vacate() { state_ = nullptr; }

 private:
  bool change(Task* from, Task* to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  void serve() {
    for (Clock::time_point last_work = Clock::now();; std::this_thread::yield()) {
      Task* task = state_;
      if (task == &idle) {
        if (Clock::now() - last_work > kLinger && change(&idle, nullptr)) return;
      } else if (change(task, &busy)) {
        std::fesetenv(&task->rounding);
        task->run(task->context);
        state_ = &idle;
        ++task->helpers_done;
        last_work = Clock::now();
      }
    }
  }

  static inline Task idle{nullptr, nullptr}, busy{nullptr, nullptr};
  std::atomic<Task*> state_{nullptr};
};

inline std::array<Seat, kMostHelpers> seats;

#if __has_include(<pthread.h>)
// A forked child has none of its parent's threads.
inline const int forgets_helpers_on_fork = pthread_atfork(nullptr, nullptr, [] {
  for (Seat& seat : seats) seat.vacate();
});
#endif

// Runs the task here and on up to `wanted` helpers, of which at most `to_start` may be new.
inline void run_with_helpers(Task& task, Index wanted, Index to_start) {
  std::array<Seat*, kMostHelpers> offered;
  Index count = 0;
  std::fegetenv(&task.rounding);
  for (auto seat = seats.begin(); seat != seats.end() && count < wanted; ++seat) {
    if (seat->offer_if_idle(task)) {
      offered[count++] = &*seat;
    } else if (to_start > 0 && seat->is_empty()) {
      --to_start;
      if (seat->start(task)) offered[count++] = &*seat;
    }
  }
  task.run(task.context);
  Index joined = count;
  for (Index i = 0; i < count; ++i) joined -= offered[i]->withdraw(task);
  for (const Clock::time_point began = Clock::now(); task.helpers_done < joined;) {
    std::this_thread::yield();
    if (Clock::now() - began > 10 * kLinger) std::this_thread::sleep_for(kLinger / 4);
  }
}

}  // namespace fastcast
