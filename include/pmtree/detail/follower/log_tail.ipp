#include "pmtree/detail/follower/log_tail.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "pmtree/detail/buffer/reserved_values.hpp"
#include "pmtree/detail/platform/at_exit.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

[[noreturn]] void fail_lost_record(const Storage& storage) {
  fail_corrupt(storage.path() / kLogFileName, "a record in the middle of the log is damaged");
}

}  // namespace

void LogTail::clear() noexcept {
  cursor_.close();
  sets_ = nullptr;
  owned_.reset();
  retired_.clear();
  copied_ = 0;
  revocations_ = beacon_.revocations();
}

void LogTail::load(FunctionRef<bool()> is_still_so) {
  require_sound_log_root(storage_);
  const AtExit close([&] { cursor_.close(); });
  if (!cursor_.open(storage_.was_syncing_files()) || !is_still_so()) return;
  cursor_.expect_whole_read();
  const LogContents contents = read_log(cursor_.bytes(), cursor_.salt(), root_,
                                        [&](const Change& change) { return has_value(storage_, change); });
  if (contents.damaged) fail_lost_record(storage_);
  const Sequence before = drained();
  for (Sequence sequence = before; const Logged& found : contents.writes) {
    CopiedWrites& set = make_room(++sequence, before);
    const auto offset =
        static_cast<std::size_t>(reinterpret_cast<const std::byte*>(found.record) - cursor_.bytes().data());
    const std::optional<Logged> write = cursor_.read_at(offset, sequence, set.room());
    if (!write) fail_lost_record(storage_);
    set.add(*write);
  }
  flush();
}

void LogTail::flush() noexcept {
  for (std::size_t at = 0; owned_ != nullptr && at < owned_->size(); ++at) {
    if ((*owned_)[at] != nullptr) (*owned_)[at]->flush();
  }
}

void LogTail::publish(const Sets& sets) {
  auto next = sets[0] != nullptr || sets[1] != nullptr ? std::make_unique<const Sets>(sets) : nullptr;
  Retired& retired = retired_.emplace_back();
  sets_.store(next.get());
  retired = {std::exchange(owned_, std::move(next)), storage_.epochs().stamp()};
}

void LogTail::forget_up_to(Sequence drained) {
  if (!retired_.empty()) {
    const Epoch oldest = storage_.epochs().advance();
    retired_.remove_if([&](const Retired& retired) { return retired.epoch < oldest; });
  }
  const auto is_over = [&](const auto& set) { return set != nullptr && set->last() <= drained; };
  if (owned_ == nullptr || std::ranges::none_of(*owned_, is_over)) return;
  Sets sets = *owned_;
  std::ranges::replace_if(sets, is_over, nullptr);
  publish(sets);
}

CopiedWrites& LogTail::make_room(Sequence sequence, Sequence drained) {
  if (owned_ != nullptr && (*owned_)[0]->first() > drained) return *(*owned_)[0];
  // The older set ends below the first of the newer, so it has been drained whole.
  publish({std::make_shared<CopiedWrites>(sequence, cursor_.bytes().size(), storage_.environment()),
           owned_ != nullptr ? (*owned_)[0] : nullptr});
  return *(*owned_)[0];
}

void LogTail::copy_up_to(Sequence visible) {
  const std::lock_guard guard(copying_);
  Sequence before = drained();
  forget_up_to(before);
  Sequence next = std::max(copied(), before) + 1;
  const AtExit show([&] {
    flush();
    copied_.store(next - 1, std::memory_order_release);
  });
  for (; next <= visible; ++next) {
    std::optional<Logged> write;
    CopiedWrites* set = nullptr;
    if (cursor_.open()) {
      set = &make_room(next, before);
      write = cursor_.read(next, set->room());
    }
    if (write) {
      set->add(*write);
      continue;
    }
    before = drained();
    if (before < next) {
      cursor_.close();  // The name may have led to the next log already.
      fail_lost_record(storage_);
    }
    forget_up_to(before);
    next = before;
  }
}

void LogTail::prefetch_for(const CopiedWrites::Key& key) const noexcept {
  const Sets* const sets = sets_.load(std::memory_order_acquire);
  for (std::size_t at = 0; sets != nullptr && at < sets->size() && (*sets)[at] != nullptr; ++at) {
    (*sets)[at]->prefetch_for(key);
  }
}

std::optional<Logged> LogTail::find(const CopiedWrites::Key& key) const noexcept {
  const Sets* const sets = sets_.load(std::memory_order_acquire);
  for (std::size_t at = 0; sets != nullptr && at < sets->size() && (*sets)[at] != nullptr; ++at) {
    const std::optional<Logged> write = (*sets)[at]->find(key);
    if (write) return write->record->sequence > drained() ? write : std::nullopt;
  }
  return std::nullopt;
}

void LogTail::for_each_memtable(Owner owner, FunctionRef<void(const Memtable&)> visit) {
  if (is_empty()) return;
  const std::lock_guard guard(copying_);
  if (owned_ == nullptr) return;
  for (const auto& set : std::views::reverse(*owned_)) {
    if (const Memtable* const memtable = set != nullptr ? set->sorted(owner) : nullptr) visit(*memtable);
  }
}

std::uint64_t LogTail::used_bytes() {
  const std::lock_guard guard(copying_);
  std::uint64_t bytes = 0;
  for (const auto& set : owned_ != nullptr ? *owned_ : Sets()) bytes += set != nullptr ? set->used_bytes() : 0;
  return bytes;
}

}  // namespace pmtree::detail
