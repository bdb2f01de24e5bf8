#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pmtree/detail/engine/tries.hpp"
#include "pmtree/index.hpp"
#include "pmtree/rtree.hpp"

namespace pmtree {

namespace detail {
/// `Store::open`, in an environment of a test's or a benchmark's choosing.
[[nodiscard]] Store open_store(const std::filesystem::path& dir, const Options& options,
                               const Environment& environment);
[[nodiscard]] StoreEngine& engine_of(const Store& store);
}  // namespace detail

/// A folder of named indexes and R-trees, which share its files, its threads and its write log.
///
/// A name is any 0 to 255 bytes. `Index::open` and `RTree::open` mean the one named "".
///
/// It is move-only. Every method but `close`, and moving, is safe from any thread. Once it is closed, it and all that
/// came from it throw `closed`. To a child of `fork`, its parent's Store is closed.
class Store {
 public:
  /// Creates, opens or recovers the store in `dir`. It can be open for writing only once, in all processes together.
  [[nodiscard]] static Store open(const std::filesystem::path& dir, const Options& options = {});

  Store(Store&& other) noexcept;
  Store& operator=(Store&& other) noexcept;
  ~Store();

  /// Makes everything durable, in every mode, and records checksums. The destructor does the same, but cannot report a
  /// failure. No call on the store, or on anything that came from it, may be running. Closing twice is harmless.
  void close();
  [[nodiscard]] bool is_open() const noexcept;

  /// A handle to the index of this name. A missing one is created, atomically and durably, if `create_if_missing` is
  /// on, and is otherwise `not_found`. One of other types is `type_mismatch`. There may be any number of handles to an
  /// index, and closing one releases only that one.
  template <class Key, class Value>
  [[nodiscard]] Index<Key, Value> index(std::string_view name) {
    return detail::reporting_memory("index", [&] { return Index<Key, Value>(*this, name); });
  }

  /// The same for an R-tree.
  template <std::size_t Dims, class Coord = double>
  [[nodiscard]] RTree<Dims, Coord> rtree(std::string_view name) {
    return detail::reporting_memory("rtree", [&] { return RTree<Dims, Coord>(*this, name); });
  }

  /// Of the indexes and R-trees, ascending as bytes.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Removes an index or R-tree with all that it holds, atomically and durably; false if there is none. Its handles,
  /// cursors and ranges then throw `closed`, even if the name is used again. It works in a full store. It waits for any
  /// backup, check or bulk load, and other writers wait only until the name is gone.
  bool drop(std::string_view name);

  /// The store as it is now. The first after a long while without any waits for the writes that are under way, and for
  /// a `check`.
  [[nodiscard]] Snapshot snapshot() const;

  /// A transaction that reads the store as it is now.
  [[nodiscard]] Transaction begin();

  /// Begins a transaction, calls `body(Transaction&)`, commits, and returns what `body` did. After a conflict, or if
  /// the transaction expires, it starts again. So `body` may run many times, and should change nothing else. It gets
  /// through in the end, however hot the keys: after some conflicts the other writers of its indexes wait for it.
  ///
  /// An exception from `body` rolls back and passes on. `body` may also end the transaction itself.
  template <class F>
  auto transact(F&& body) {
    return detail::run_until_committed(*this, body);
  }

  /// Packs the records tightly and gives the free space back to the file system, while readers and writers go on. It is
  /// safe under power loss, and in a full store does what there is room for. It waits for any backup, check, drop or
  /// bulk load, and they for it.
  void compact();

  // These mean what they do on an Index, and `stats().entries` is the sum over all indexes and R-trees.

  [[nodiscard]] Durability durability() const;
  void sync();
  void backup(const std::filesystem::path& new_dir) const;
  [[nodiscard]] Stats stats() const;
  [[nodiscard]] CheckReport check() const;

 private:
  friend detail::SharedStore;
  friend Store detail::open_store(const std::filesystem::path&, const Options&, const detail::Environment&);

  Store(std::shared_ptr<detail::SharedStore> shared, bool owns) noexcept : shared_(std::move(shared)), owns_(owns) {}
  [[nodiscard]] bool is_view() const noexcept;
  [[nodiscard]] std::shared_ptr<detail::SharedStore> take() noexcept;

  std::shared_ptr<detail::SharedStore> shared_;
  bool owns_;
};

}  // namespace pmtree
