#pragma once

#include <atomic>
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
      if (tree.dropped_.load()) [[unlikely]] {
        fail_closed();
      }
    }
  };

  /// Turns readers away. The tree may be taken apart once the pins that are held now have ended.
  void mark_dropped() noexcept { dropped_.store(true); }

 protected:
  Storage& storage_;

 private:
  std::atomic<bool> dropped_ = false;
  Ref root_;
  Schema schema_;
  EntryCount entries_;
};

}  // namespace pmtree::detail
