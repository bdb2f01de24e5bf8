// The one way in for every change to a store: a put, a batch, a range erase, a step of a bulk load, a change to an
// R-tree, and the making of an index. The inlined put is this path for the case where nothing below applies.
//
//  1. Enter the write gate. Refuse a table that has been dropped, and wait for one that is being loaded.
//  2. Let whoever is reading an earlier state save what the change will overwrite.
//  3. Without a write buffer, change the trees. With one, offer it the change.
//  4. If it declines, pause all writers, drain it, repeat the first two steps, and change the trees. In a full store
//     some writes stay buffered, and the change must then work around their keys.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/engine/table.hpp"

namespace pmtree::detail {

/// A change of any kind, as the write path sees it.
class Mutation {
 public:
  virtual void save_old_values() {}
  /// Returns false, having done nothing, if the change must wait for an empty buffer.
  [[nodiscard]] virtual bool try_with(WriteBuffer& /*buffer*/, Participant& /*self*/) { return false; }
  virtual void apply(Participant& self) = 0;
  /// As `apply`, when the buffer could not be drained.
  virtual void apply_in_full_store(Participant& self, const WriteBuffer::Bypass& /*bypass*/) { apply(self); }

 protected:
  ~Mutation() = default;
};

class WritePath {
 public:
  /// `buffer` may be null.
  WritePath(Storage& storage, std::unique_ptr<WriteBuffer> buffer) noexcept
      : storage_(storage), buffer_(std::move(buffer)) {}

  [[nodiscard]] WriteBuffer* buffer() const noexcept { return buffer_.get(); }
  /// It has been closed, and no table is open.
  void remove_buffer() noexcept { buffer_.reset(); }

  /// `tables` are those that it changes, less any whose LoadLock the caller holds.
  void run(std::span<Table* const> tables, Mutation& mutation);

  enum class Size : std::uint8_t {
    small,  ///< A few nodes, in a tree that is never buffered. It runs beside buffered writes.
    root,   ///< The same, and one of them is the root of a new index.
    any,
  };
  /// Runs `change(self)`, which overwrites nothing that a backup needs.
  template <class F>
  void run(std::span<Table* const> tables, Size size, const F& change);

  /// While one exists no other write is running, and the trees hold everything that they have room for.
  class Exclusive {
   public:
    explicit Exclusive(WritePath& path) : pause_(path.storage_.gate()) {
      if (path.buffer_ != nullptr) bypass_.emplace(*path.buffer_);
    }
    /// Null unless writes are still buffered.
    [[nodiscard]] const WriteBuffer::Bypass* shortage() const noexcept {
      return bypass_ && !bypass_->is_drained() ? &*bypass_ : nullptr;
    }

   private:
    WriteGate::Pause pause_;
    std::optional<WriteBuffer::Bypass> bypass_;
  };

 private:
  /// The first table that is being loaded, or null.
  [[nodiscard]] Table* admit(std::span<Table* const> tables) const;
  /// Returns a table to wait for, or null once the change is made.
  [[nodiscard]] Table* try_to_run(std::span<Table* const> tables, Mutation& mutation);

  Storage& storage_;
  std::unique_ptr<WriteBuffer> buffer_;
};

template <class F>
void WritePath::run(std::span<Table* const> tables, Size size, const F& change) {
  struct Direct final : Mutation {
    Direct(Size own_size, const F& own_change) noexcept : size(own_size), change(own_change) {}
    bool try_with(WriteBuffer& buffer, Participant& self) override {
      if (size == Size::any || (size == Size::root && buffer.holds_orphans())) return false;
      buffer.make_way();
      change(self);
      return true;
    }
    void apply(Participant& self) override { change(self); }
    void apply_in_full_store(Participant& self, const WriteBuffer::Bypass& bypass) override {
      if (size == Size::root) bypass.fail();
      change(self);
    }

    Size size;
    const F& change;
  };
  Direct direct(size, change);
  run(tables, direct);
}

}  // namespace pmtree::detail
