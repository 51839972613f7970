#pragma once

#include <list>
#include <memory>

#include "server/task.h"

namespace deltafin::server {

// The tasks that the server holds, and each client's share of the memory for them. Tasks whose
// client has gone are kept for a retry while there is room. The service's lock guards the table.
class TaskTable {
 public:
  TaskTable(size_t capacity_bytes, size_t clients) : pool_(capacity_bytes), clients_(clients) {}

  BytePool& pool() { return pool_; }
  // The tasks that a client is reading.
  const std::list<std::shared_ptr<Task>>& held() const { return held_; }
  size_t CountUnfinished() const;

  void Hold(std::shared_ptr<Task> task) { held_.push_back(std::move(task)); }
  // Call when the task's client has gone.
  void Release(const std::shared_ptr<Task>& task);
  // Removes and returns the abandoned task with this digest. Null if there is none.
  std::shared_ptr<Task> TakeAbandoned(const std::string& digest);
  // Stops the abandoned tasks whose retry is overdue.
  void StopOverdue();

  // Throws an ApiError unless the client may add a request of that size.
  void RequireMemory(size_t client, size_t bytes);
  // Charges the task for one more concurrent sequence, unless memory is scarce.
  bool TryChargeSequence(Task& task, size_t bytes);
  // Charges the task for a token, and returns whether its reply may go on.
  bool ChargeToken(Task& task, size_t bytes);

 private:
  void ForgetOldestAbandoned();

  BytePool pool_;
  const size_t clients_;
  std::list<std::shared_ptr<Task>> held_;
  std::list<std::shared_ptr<Task>> abandoned_;  // Latest first.
};

}  // namespace deltafin::server
