#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "pmtree/detail/concurrency/entry_count.hpp"
#include "pmtree/detail/storage/index_root.hpp"
#include "pmtree/detail/storage/storage.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

/// What every open tree has, be it ordered or spatial: a place in a store, types, and a count of its entries.
class TreeBase {
 public:
  TreeBase(Storage& storage, Ref root, Schema schema) noexcept
      : storage_(storage), root_(root), schema_(std::move(schema)) {}

  [[nodiscard]] Storage& storage() const noexcept { return storage_; }
  /// Where its IndexRoot lies.
  [[nodiscard]] Ref root_ref() const noexcept { return root_; }
  [[nodiscard]] IndexRoot& index_root() const noexcept { return storage_.at<IndexRoot>(root_); }
  [[nodiscard]] Owner owner() const noexcept { return owner_for(root_); }
  [[nodiscard]] const Schema& schema() const noexcept { return schema_; }
  [[nodiscard]] EntryCount& entries() noexcept { return entries_; }

  /// A reader's pin. It throws `closed` once the tree has been dropped.
  class Pin : public Epochs::Pin {
   public:
    [[gnu::always_inline]] Pin(const TreeBase& tree, Participant& self)
        : Epochs::Pin(tree.storage_.epochs(), tree.storage_.participants(), self) {
      tree.require_undropped();
    }
  };
  /// The caller is pinned for these two.
  [[gnu::always_inline]] void require_undropped() const {
    if (state_.load() == State::dropped) [[unlikely]] {
      fail_closed();
    }
  }
  /// Whether it is neither dropped nor overlaid. One test does for both, since each instruction of a lookup keeps the
  /// processor from starting the next.
  [[nodiscard, gnu::always_inline]] bool is_whole() const noexcept { return state_.load() == State::whole; }

  /// Its owner keeps some of its entries elsewhere.
  void mark_overlaid() noexcept { state_.store(State::overlaid); }
  /// Turns readers away. The tree may be taken apart once the pins that are held now have ended.
  void mark_dropped() noexcept { state_.store(State::dropped); }

 protected:
  Storage& storage_;

 private:
  enum class State : std::uint8_t { whole, overlaid, dropped };

  std::atomic<State> state_ = State::whole;
  Ref root_;
  Schema schema_;
  EntryCount entries_;
};

}  // namespace pmtree::detail
