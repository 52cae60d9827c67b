// A pool of helper threads that start on demand and exit after a short idle time. Calls in a loop
// find them still running, and an idle process has none.
#pragma once

#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <thread>

#if __has_include(<pthread.h>)
#include <pthread.h>
#include <sched.h>
#endif

#include "kernels/views.hpp"

namespace fastcast {

using Clock = std::chrono::steady_clock;

constexpr Index kMostHelpers = 255;
constexpr std::chrono::microseconds kIdleTimeout{200};

// Work that any number of threads may join. It must not throw.
struct Task {
  void (*run)(void* context);
  void* context;
  std::fenv_t rounding{};  // copied from the caller, since torch may change it
  std::atomic<Index> helpers_done{0};
};

// Linux may queue a new thread behind its creator for milliseconds while other CPUs idle,
// especially in a virtual machine. Briefly excluding the creator's CPU migrates the thread at once.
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

// The lock-free mailbox of one helper. It holds null if there is no thread, `idle` or `busy` if
// there is one, or a task that has been offered and not yet taken or withdrawn.
class alignas(64) HelperSlot {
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
      // The process has reached its thread limit, so the running threads do all the work.
      vacate();
      return false;
    }
  }

  // Returns true if the helper had not taken the task, and so never will.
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
        if (Clock::now() - last_work > kIdleTimeout && change(&idle, nullptr)) return;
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

inline std::array<HelperSlot, kMostHelpers> helper_slots;

#if __has_include(<pthread.h>)
// A forked child has none of its parent's threads.
inline const int forgets_helpers_on_fork = pthread_atfork(nullptr, nullptr, [] {
  for (HelperSlot& slot : helper_slots) slot.vacate();
});
#endif

// Runs the task on this thread and up to `wanted` helpers, starting at most `to_start` new ones.
inline void run_with_helpers(Task& task, Index wanted, Index to_start) {
  std::array<HelperSlot*, kMostHelpers> offered;
  Index count = 0;
  std::fegetenv(&task.rounding);
  for (auto slot = helper_slots.begin(); slot != helper_slots.end() && count < wanted; ++slot) {
    if (slot->offer_if_idle(task)) {
      offered[count++] = &*slot;
    } else if (to_start > 0 && slot->is_empty()) {
      --to_start;
      if (slot->start(task)) offered[count++] = &*slot;
    }
  }
  task.run(task.context);
  Index joined = count;
  for (Index i = 0; i < count; ++i) joined -= offered[i]->withdraw(task);
  for (const Clock::time_point began = Clock::now(); task.helpers_done < joined;) {
    std::this_thread::yield();
    if (Clock::now() - began > 10 * kIdleTimeout) std::this_thread::sleep_for(kIdleTimeout / 4);
  }
}

}  // namespace fastcast
