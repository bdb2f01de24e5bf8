#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "pmtree/detail/engine/any_rtree.hpp"
#include "pmtree/detail/engine/rtree_viewpoint.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/error.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"
#include "pmtree/snapshot.hpp"
#include "pmtree/transaction.hpp"

namespace pmtree {

namespace detail {
struct RTreeAccess;
}

/// A persistent set of boxes with ids, searched by window or by distance.
///
/// It is move-only. Every method but `close` may be called from any thread. Each write is atomic, and is as durable as
/// the mode promises before anybody can read it. Failures are thrown as `Error`.
template <std::size_t Dims, class Coord /* = double */>
class RTree {
  static_assert(Dims >= 1 && Dims <= detail::spatial::kMaxDims, "an RTree has 1 to 8 dimensions");
  static_assert(detail::spatial::Coordinate<Coord>, "coordinates are float, double or integers of up to 64 bits");

 public:
  using Point = std::array<Coord, Dims>;

  /// Closed on all sides, and possibly infinite. NaN, or `min > max` on any axis, is `invalid_argument`.
  struct Box {
    Point min, max;
    friend bool operator==(const Box&, const Box&) = default;
  };

  struct Entry {
    Box box;
    std::uint64_t id;
    friend bool operator==(const Entry&, const Entry&) = default;
  };

  class View;
  class Edit;

  /// Creates, opens or recovers the store in `dir`, and gives its R-tree named "". This handle owns the store.
  /// `Store::rtree` gives any other.
  [[nodiscard]] static RTree open(const std::filesystem::path& dir, const Options& options = {}) {
    return RTree(dir, options, {});
  }

  /// Closes the store if this handle owns it, and otherwise releases only the handle. The destructor does the same, but
  /// cannot report a failure. Later calls of other methods throw `closed`.
  void close() { tree_.close(); }
  [[nodiscard]] bool is_open() const noexcept { return tree_.is_open(); }

  /// The store that it lies in, from `pmtree/store.hpp`. The reference is good while this handle or the Store exists.
  [[nodiscard]] Store& store() const { return tree_.store(); }

  /// Ids and boxes may repeat, even together.
  void insert(const Box& box, std::uint64_t id) { tree_.insert(encode(box, id).data()); }

  /// Erases one entry with exactly this box and id; false if there is none. It works in a full store.
  bool erase(const Box& box, std::uint64_t id) { return tree_.erase(encode(box, id).data()); }

  /// Packs a range of `Entry`, in any order, into an empty tree (else `invalid_argument`). It is all or nothing, and
  /// holds the entries in DRAM meanwhile. More than fit in a third of the machine's memory are `too_large`.
  template <class Range>
  void bulk_load(Range&& entries) {
    detail::AnyRTree::Records records;
    detail::reporting_memory(tree_.path(), [&] {
      if constexpr (requires { std::size(entries); }) tree_.require_room(static_cast<std::size_t>(std::size(entries)));
      for (std::size_t count = 0; const Entry& entry : entries) {
        if (++count % 1024 == 0) tree_.require_room(count);
        const Record record = encode(entry.box, entry.id);
        records.insert(records.end(), record.begin(), record.end());
      }
    });
    tree_.bulk_load(records);
  }

  /// Calls `visit(const Entry&)`, in no particular order, on the entries that share a point with `window`, and returns
  /// the number of calls. `visit` returns void, or bool (false stops), and may call the tree.
  ///
  /// A query is not a snapshot. It returns no entry twice, and misses none that was present throughout. An entry
  /// that is erased and inserted again is a new one.
  template <class F>
  std::size_t intersecting(const Box& window, F&& visit) const {
    return search(detail::spatial::Relation::intersects, window, visit);
  }

  /// As `intersecting`, for the entries that lie wholly in `window`. They may touch its sides.
  template <class F>
  std::size_t within(const Box& window, F&& visit) const {
    return search(detail::spatial::Relation::within, window, visit);
  }

  /// Up to `k` entries, nearest first, by the Euclidean distance from `point` to the closest point of each box.
  [[nodiscard]] std::vector<Entry> nearest(const Point& point, std::size_t k) const {
    return decode_all(tree_.nearest(encode({point, point}, 0).data(), k));
  }

  /// Calls `visit(const Entry&)` on the entries in that order, and returns the number of calls. `visit` returns false
  /// to stop, and may call the tree. As a window query does, it gives no entry twice and misses none that stays.
  template <class F>
    requires std::is_invocable_v<F&, const Entry&>
  std::size_t nearest(const Point& point, F&& visit) const {
    std::size_t count = 0;
    tree_.visit_nearest(encode({point, point}, 0).data(), counting(visit, count));
    return count;
  }

  /// The R-tree as a snapshot of its store has it.
  [[nodiscard]] View at(const Snapshot& snapshot) const { return View({tree_.handle(), snapshot.state_}); }
  /// The R-tree within a transaction of its store.
  [[nodiscard]] Edit in(Transaction& transaction) { return Edit({tree_.handle(), transaction.state_}); }

  /// Exact while no write is running. The first call after a crash counts the entries, and holds up writers.
  [[nodiscard]] std::uint64_t size() const { return tree_.size(); }

  // The rest concern the whole store, but for `stats().entries`.

  /// The mode in force, never `automatic`.
  [[nodiscard]] Durability durability() const { return tree_.durability(); }

  /// Makes every write that has returned durable, in the modes that would leave that for later.
  void sync() { tree_.sync(); }

  /// Writes the store as of one instant, packed, to a new or empty folder. It holds R-trees' entries in DRAM meanwhile.
  void backup(const std::filesystem::path& new_dir) const { tree_.backup(new_dir); }

  [[nodiscard]] Stats stats() const { return tree_.stats(); }

  /// Verifies the whole store. Writers wait; readers go on.
  [[nodiscard]] CheckReport check() const { return tree_.check(); }

 private:
  friend Store;
  friend detail::RTreeAccess;

  static constexpr auto kShape = detail::spatial::Shape::of<Dims, Coord>();
  using Record = std::array<std::uint64_t, kShape.record_words()>;
  struct StoredEntry {
    std::array<detail::spatial::Stored<Coord>, Dims> min, max;
    std::uint64_t id;
  };

  RTree(const std::filesystem::path& dir, const Options& options, const detail::Environment& environment)
      : tree_(dir, kShape, options, environment) {}
  RTree(const Store& store, std::string_view name) : tree_(store, name, kShape) {}

  static Record encode(const Box& box, std::uint64_t id) noexcept {
    StoredEntry stored = {{}, {}, id};
    for (std::size_t axis = 0; axis < Dims; ++axis) {
      stored.min[axis] = box.min[axis];  // NOLINT(bugprone-signed-char-misuse): it is a number.
      stored.max[axis] = box.max[axis];  // NOLINT(bugprone-signed-char-misuse)
    }
    return std::bit_cast<Record>(stored);
  }

  static Entry decode(const std::uint64_t* record) noexcept {
    StoredEntry stored;
    std::memcpy(&stored, record, sizeof stored);
    Entry entry = {{}, stored.id};
    for (std::size_t axis = 0; axis < Dims; ++axis) {
      entry.box.min[axis] = static_cast<Coord>(stored.min[axis]);
      entry.box.max[axis] = static_cast<Coord>(stored.max[axis]);
    }
    return entry;
  }

  static std::vector<Entry> decode_all(const detail::AnyRTree::Records& records) {
    return detail::reporting_memory("nearest", [&] {
      std::vector<Entry> entries(records.size() / kShape.record_words());
      for (std::size_t at = 0; at < entries.size(); ++at) entries[at] = decode(&records[at * kShape.record_words()]);
      return entries;
    });
  }

  /// Gives `visit` each record as an entry, and returns whether to go on.
  template <class F>
  static auto counting(F& visit, std::size_t& count) noexcept {
    return [&visit, &count](const std::uint64_t* record) {
      const Entry entry = decode(record);
      ++count;
      if constexpr (std::is_void_v<decltype(visit(entry))>) {
        visit(entry);
        return true;
      } else {
        return static_cast<bool>(visit(entry));
      }
    };
  }

  template <class F>
  std::size_t search(detail::spatial::Relation relation, const Box& window, F& visit) const {
    std::size_t count = 0;
    tree_.search(relation, encode(window, 0).data(), counting(visit, count));
    return count;
  }

  detail::AnyRTree tree_;
};

/// Lets tests put a tree in an environment of their own.
struct detail::RTreeAccess {
  template <class Tree>
  [[nodiscard]] static Tree open(const std::filesystem::path& dir, const Options& options,
                                 const Environment& environment) {
    return Tree(dir, options, environment);
  }
};

}  // namespace pmtree

#include "pmtree/rtree_view.hpp"
