#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "pmtree/detail/engine/index_scanner.hpp"
#include "pmtree/detail/engine/write_path.hpp"

namespace pmtree::detail {

/// `erase_range`. It is run until it is done. Through the write buffer each run is a batch that erases the next keys,
/// so that nobody else waits for the whole range.
template <NodeLayout Layout>
class RangeErase final : public Mutation {
 public:
  using Key = typename Layout::Key;
  using OwnedKey = typename Layout::OwnedKey;

  RangeErase(IndexEngine<Layout>& index, Key from, Key to) : index_(index), from_(OwnedKey(from)), to_(to) {}

  [[nodiscard]] bool is_done() const noexcept { return !from_; }
  [[nodiscard]] std::size_t erased() const noexcept { return erased_; }

 private:
  static constexpr std::size_t kMostKeys = 4096;

  struct Step {
    std::vector<OwnedKey> keys;
    std::optional<OwnedKey> next;
  };

  /// Reads the keys from `from` on, and saves their values for a backup. A key that this misses is being inserted just
  /// now, and its writer has saved it.
  [[nodiscard]] Step read_step(Key from, std::size_t most_bytes) const {
    Step step;
    std::size_t bytes = 0;
    IndexScanner<Layout> scanner(index_, Reading::keys);
    for (auto page = scanner.seek({Direction::forward, from}, kSlots); !page.empty(); page = scanner.more(kSlots)) {
      for (const auto& record : page) {
        if (record.key >= to_) return step;
        if (step.keys.size() == kMostKeys || bytes > most_bytes) {
          step.next = OwnedKey(record.key);
          return step;
        }
        index_.save_old_value(step.keys.emplace_back(record.key));
        bytes += LogRecord::bytes_for({KeyBytes(record.key).view(), {}, true, index_.base().owner()});
      }
    }
    return step;
  }

  bool try_with(WriteBuffer& buffer, Participant& self) override {
    Step step = read_step(*from_, buffer.ample_batch_bytes());
    if (!step.keys.empty()) {
      std::vector<Write<Layout>> erases;
      erases.reserve(step.keys.size());
      for (const OwnedKey& key : step.keys) erases.push_back({{key, {}}, true});
      WritePlan plan(buffer.filter(), erases.size());
      plan.add<Layout>(*index_.own_buffer(), erases);
      if (!buffer.write_and_count(self, plan)) return false;
      erased_ += static_cast<std::size_t>(std::ranges::count_if(plan.steps(), &WritePlan::Step::present));
    }
    from_ = std::move(step.next);
    return true;
  }

  void apply(Participant& self) override {
    for (auto next = from_; next && index_.is_being_backed_up();) next = read_step(*next, SIZE_MAX).next;
    erased_ += index_.tree().erase_range(self, *from_, to_);
    from_.reset();
  }

  /// The tree is erased up to each buffered key in turn, so that a crash still leaves the range erased from its start.
  void apply_in_full_store(Participant& self, const WriteBuffer::Bypass& bypass) override {
    Step step = read_step(*from_, SIZE_MAX);
    for (OwnedKey& key : step.keys) {
      if (!index_.own_buffer()->find(KeyBytes(key).view())) continue;
      index_.tree().erase_range(self, *from_, key);
      bypass.revoke(*index_.own_buffer(), KeyBytes(key).view(),
                    [&] { index_.tree().write(self, {{key, {}}, true}, {Condition<Layout>::present}); });
      from_ = std::move(key);
    }
    index_.tree().erase_range(self, *from_, step.next ? Key(*step.next) : to_);
    erased_ += step.keys.size();
    from_ = std::move(step.next);
  }

  IndexEngine<Layout>& index_;
  std::optional<OwnedKey> from_;
  Key to_;
  std::size_t erased_ = 0;
};

}  // namespace pmtree::detail
