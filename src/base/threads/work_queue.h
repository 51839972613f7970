#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace deltafin {

// Starts tasks in order, on threads of its own. The destructor finishes those that are queued.
class WorkQueue {
 public:
  explicit WorkQueue(size_t threads = 1);
  ~WorkQueue() { Stop(); }

  // Queues a task, from any thread. The task must not throw.
  void Post(std::function<void()> task);

 private:
  void Serve();
  void Stop();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace deltafin
