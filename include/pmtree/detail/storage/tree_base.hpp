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
  /// The reasons, a bit for each, why an operation cannot take the plainest path. As a rule there is none, and one test
  /// tells that, since each instruction of a lookup keeps the processor from starting the next.
  using State = std::uint8_t;
  static constexpr State kOverlaid = 1;     ///< Its owner keeps some of its entries elsewhere.
  static constexpr State kUnverified = 2;   ///< Some of its nodes may not be trusted yet.
  static constexpr State kChecksummed = 4;  ///< Each change to a node must renew its checksum.
  static constexpr State kReadOnly = 8;     ///< Another process may be changing it.
  static constexpr State kDropped = 16;

  TreeBase(Storage& storage, Ref root, Schema schema) noexcept
      : storage_(storage),
        state_((storage.verified().has_all_nodes() ? 0 : kUnverified) | (storage.keeps_checksums() ? kChecksummed : 0) |
               (storage.is_read_only() ? kReadOnly : 0)),
        root_(root),
        schema_(std::move(schema)) {}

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
  /// The caller is pinned.
  [[gnu::always_inline]] void require_undropped() const {
    if ((state() & kDropped) != 0) [[unlikely]] {
      fail_closed();
    }
  }
  [[nodiscard, gnu::always_inline]] State state() const noexcept { return state_.load(); }

  void mark_overlaid() noexcept { state_ |= kOverlaid; }
  /// Turns readers away. The tree may be taken apart once the pins that are held now have ended.
  void mark_dropped() noexcept { state_ |= kDropped; }

 protected:
  void mark_verified() noexcept { state_ &= static_cast<State>(~kUnverified); }

  Storage& storage_;

 private:
  std::atomic<State> state_;
  Ref root_;
  Schema schema_;
  EntryCount entries_;
};

}  // namespace pmtree::detail
