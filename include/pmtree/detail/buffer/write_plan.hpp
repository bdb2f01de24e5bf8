#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <span>
#include <vector>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/buffer/key_filter.hpp"

namespace pmtree::detail {

/// Writes on their way into the buffer, as bytes. They ascend by their indexes' roots, and then by key.
class WritePlan {
 public:
  /// What is known of one write's key. All after `word` is filled in once its range is locked.
  struct Step {
    IndexBuffer* index;
    OwnCounter* count;
    std::uint32_t hash;
    WordBytes word;  // Holds the key's bytes, if the layout does not.
    RangeBuffer* range = nullptr;
    RangeBuffer::Entry* old = nullptr;
    bool present = false;
    std::size_t node_bytes = 0;
  };

  /// `count` is the number of all the writes that will be added.
  WritePlan(const KeyFilter& filter, std::size_t count) : filter_(filter) {
    steps_.reserve(count);
    changes_.reserve(count);
  }

  /// The writes must outlive the plan.
  template <NodeLayout Layout>
  void add(IndexBuffer& index, std::span<const Write<Layout>> writes) {
    PMTREE_ASSERT(steps_.size() + writes.size() <= steps_.capacity(), "a plan's steps do not move");
    OwnCounter& count = index.base().entries().own();
    for (const Write<Layout>& write : writes) {
      const std::uint32_t hash = typename Layout::LookupKey(write.key()).hash() ^ index.salt();
      filter_.prefetch_for(hash);
      Step& step = steps_.emplace_back(Step{&index, &count, hash, WordBytes(0)});
      changes_.push_back({bytes_of(write.key(), step.word),
                          write.erase ? std::string_view() : value_bytes(write.record.value), write.erase,
                          index.base().owner()});
      most_node_bytes_ += Layout::kScanBytes;
    }
  }

  [[nodiscard]] std::span<Step> steps() noexcept { return steps_; }
  [[nodiscard]] std::span<const Change> changes() const noexcept { return changes_; }
  /// The size of the nodes that the writes would split, if each split one.
  [[nodiscard]] std::uint64_t most_node_bytes() const noexcept { return most_node_bytes_; }

 private:
  static std::string_view bytes_of(std::uint64_t key, WordBytes& room) noexcept {
    room = WordBytes(key);
    return room.first(8);
  }
  static std::string_view bytes_of(std::string_view key, WordBytes& /*room*/) noexcept { return key; }

  const KeyFilter& filter_;
  std::array<std::byte, 512> first_scratch_;
  std::pmr::monotonic_buffer_resource scratch_{first_scratch_.data(), first_scratch_.size()};
  std::pmr::vector<Step> steps_{&scratch_};
  std::pmr::vector<Change> changes_{&scratch_};
  std::uint64_t most_node_bytes_ = 0;
};

}  // namespace pmtree::detail
