#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "pmtree/detail/buffer/index_buffer.hpp"
#include "pmtree/detail/buffer/key_filter.hpp"

namespace pmtree::detail {

/// Writes on their way into the buffer, as bytes. Those to one index come together, and ascend by key.
class WritePlan {
 public:
  struct Step {
    IndexBuffer* index = nullptr;
    std::uint32_t hash = 0;
    WordBytes word{0};     ///< Holds the key's bytes, if the layout does not.
    bool present = false;  ///< Before the write. Only a plan that has been looked up knows.
  };

  /// `count` is the number of all the writes that will be added.
  WritePlan(const KeyFilter& filter, std::size_t count) : filter_(filter), steps_(count), changes_(count) {}

  /// The writes must outlive the plan.
  template <NodeLayout Layout>
  void add(IndexBuffer& index, std::span<const Write<Layout>> writes) {
    PMTREE_ASSERT(added_ + writes.size() <= steps().size(), "a plan has room for its writes");
    for (const Write<Layout>& write : writes) {
      const std::uint32_t hash = typename Layout::LookupKey(write.key()).hash() ^ index.salt();
      filter_.prefetch_for(hash);
      Step& step = steps()[added_] = {&index, hash};
      changes_.items()[added_++] = {bytes_of(write.key(), step.word),
                                    write.erase ? std::string_view() : value_bytes(write.record.value), write.erase,
                                    index.base().owner()};
    }
  }

  [[nodiscard]] std::span<Step> steps() noexcept { return steps_.items(); }
  [[nodiscard]] std::span<Change> changes() noexcept { return changes_.items(); }

  Sequence depends_on = 0;  ///< Once the buffer has taken or refused it: the last write that this outcome rests on.
  std::uint64_t bytes = 0;  ///< Once the buffer has taken it: of its records and their values.

 private:
  /// Most plans have one write, and should allocate nothing.
  template <class T>
  class Array {
   public:
    explicit Array(std::size_t count) : many_(count > 1 ? count : 0), items_(count > 1 ? many_.data() : &one_, count) {}
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;

    [[nodiscard]] std::span<T> items() noexcept { return items_; }

   private:
    T one_;
    std::vector<T> many_;
    std::span<T> items_;
  };

  static std::string_view bytes_of(std::uint64_t key, WordBytes& room) noexcept {
    room = WordBytes(key);
    return room.first(8);
  }
  static std::string_view bytes_of(std::string_view key, WordBytes& /*room*/) noexcept { return key; }

  const KeyFilter& filter_;
  Array<Step> steps_;
  Array<Change> changes_;
  std::size_t added_ = 0;
};

}  // namespace pmtree::detail
