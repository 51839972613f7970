#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace deltafin {

// Runs tasks in order on a thread of its own. The destructor finishes those that are queued.
class WorkQueue {
 public:
  WorkQueue() : thread_([this] { Serve(); }) {}
  ~WorkQueue();

  // Queues a task, from any thread. The task must not throw.
  void Post(std::function<void()> task);

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace deltafin
