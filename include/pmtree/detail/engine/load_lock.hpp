#pragma once

#include <mutex>
#include <shared_mutex>

#include "pmtree/detail/engine/maintenance_lock.hpp"
#include "pmtree/detail/engine/table.hpp"

namespace pmtree::detail {

class Table::LoadLock {
 public:
  explicit LoadLock(Table& table);
  LoadLock(const LoadLock&) = delete;
  LoadLock& operator=(const LoadLock&) = delete;
  ~LoadLock();

 private:
  Table& table_;
  std::shared_lock<MaintenanceLock> no_maintenance_;
  std::lock_guard<std::mutex> one_loader_;
};

}  // namespace pmtree::detail
