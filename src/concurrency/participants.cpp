#include "pmtree/detail/concurrency/participants.hpp"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "pmtree/detail/concurrency/backoff.hpp"

namespace pmtree::detail {

constinit thread_local std::uint32_t current_thread_number = kNoThreadNumber;

namespace {

class ThreadNumbers {
 public:
  /// Never destroyed, since threads may end after static destructors have run.
  static ThreadNumbers& instance() {
    static auto* const numbers = new ThreadNumbers;
    return *numbers;
  }

  std::uint32_t take() {
    const std::lock_guard guard(mutex_);
    const auto number = static_cast<std::uint32_t>(std::find(taken_.begin(), taken_.end(), false) - taken_.begin());
    if (number == taken_.size()) taken_.push_back(false);
    if (pthread_setspecific(key_, this) != 0) throw std::bad_alloc();
    taken_[number] = true;
    return number;
  }

 private:
  // A key's destructor runs after those of thread_local objects, which may still use a store.
  ThreadNumbers() {
    if (pthread_key_create(&key_, &give_back) != 0) throw std::bad_alloc();
  }

  static void give_back(void* owner) {
    auto& numbers = *static_cast<ThreadNumbers*>(owner);
    const std::lock_guard guard(numbers.mutex_);
    numbers.taken_[current_thread_number] = false;
    current_thread_number = kNoThreadNumber;
  }

  pthread_key_t key_{};
  std::mutex mutex_;
  std::vector<bool> taken_;
};

bool membarrier(int command) noexcept { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

std::uint32_t thread_number() {
  if (current_thread_number == kNoThreadNumber) current_thread_number = ThreadNumbers::instance().take();
  return current_thread_number;
}

// ThreadSanitizer cannot see what membarrier orders, and a sandbox may deny it.
Participants::Participants() : asymmetric_(PMTREE_TSAN == 0 && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {}

Participants::~Participants() {
  for (Block* block = first_.next.load(); block != nullptr;) {
    const std::unique_ptr<Block> owned(block);
    block = owned->next.load();
  }
}

void Participants::observe() const noexcept {
  thread_fence<std::memory_order_seq_cst>();
  if (!asymmetric_) return;
  // Once registered, it fails only while the kernel is short of memory.
  for (Backoff backoff; !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);) backoff.wait();
}

std::uint64_t Participants::sum(OwnCounter Participant::* counter) const noexcept {
  std::uint64_t total = 0;
  for_each([&](const Participant& member) { total += (member.*counter).read(); });
  return total;
}

Participant& Participants::find_self() {
  Block* block = &first_;
  std::uint32_t number = thread_number();
  for (; number >= kPerBlock; number -= kPerBlock) {
    Block* next = block->next.load();
    if (next == nullptr) {
      auto added = std::make_unique<Block>();
      if (block->next.compare_exchange_strong(next, added.get())) next = added.release();
    }
    block = next;
  }
  return block->members[number];
}

}  // namespace pmtree::detail
