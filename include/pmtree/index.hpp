#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "pmtree/detail/engine/range.hpp"
#include "pmtree/detail/index_fwd.hpp"
#include "pmtree/error.hpp"
#include "pmtree/key_codec.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"
#include "pmtree/snapshot.hpp"
#include "pmtree/transaction.hpp"

namespace pmtree {

/// A persistent ordered map.
///
/// A key is an integer, a `float` or `double`, a `std::string` of up to 65,535 bytes, a tuple of keys, or a type with a
/// KeyCodec. A value is any trivially copyable type, or a `std::string` of up to 1 GiB.
///
/// Every method but `close`, and moving, is safe from any thread. Operations on one key are durably linearizable:
/// nobody reads a write that the mode's promise could still lose, `deferred` aside. Scans, cursors and ranges are not
/// snapshots; they give keys in strict order and miss none that was present throughout.
///
/// A missing key is a return value, and every failure an Error. To a child of `fork`, its parent's Index is closed.
template <class Key, class Value>
class Index {
  static_assert(EncodableKey<Key>, "specialize pmtree::KeyCodec for this key type");
  static_assert(detail::kIsBytes<Value> || std::is_trivially_copyable_v<Value>,
                "a value must be std::string or trivially copyable");
  static_assert(!std::is_pointer_v<Value> && !std::is_same_v<Value, std::string_view>,
                "an address means nothing to the next process: store std::string, or the object itself");

  using Encoding = detail::Encoding<Key, Value>;
  using Layout = typename Encoding::Layout;

 public:
  using key_type = Key;
  using mapped_type = Value;
  using key_view = detail::ViewOf<Key>;      ///< `std::string_view` for `std::string`, else Key.
  using value_view = detail::ViewOf<Value>;  ///< Likewise.

  /// Creates, opens or recovers the store in `dir`, and gives its index named "". This handle owns the store, which can
  /// have only one writer at a time, in all processes together. `Store::index` gives any other.
  [[nodiscard]] static Index open(const std::filesystem::path& dir, const Options& options = {}) {
    return detail::open_index<Key, Value>(dir, options, {});
  }

  /// If this handle owns its store: makes everything durable, in every mode, and records checksums. The destructor does
  /// the same, but cannot report a failure. Any other handle releases only itself, and its cursors and ranges go on.
  /// Closing twice is harmless; any other call then throws `closed`.
  void close() { engine_.close(); }
  [[nodiscard]] bool is_open() const noexcept { return engine_.is_open(); }

  /// The store that it lies in, from `pmtree/store.hpp`. The reference is good while this handle or the Store exists.
  [[nodiscard]] Store& store() const { return engine_.store(); }

  [[nodiscard, gnu::always_inline]] std::optional<Value> get(const key_view& key) const {
    typename Encoding::Sink sink;
    if (!engine_->get(Encoding::encode_key(key), sink)) return std::nullopt;
    return sink.result();
  }

  /// Calls `visit(value_view)` if the key is present, and returns whether it is. A large string is not copied. `visit`
  /// may call the index, and its view lasts until it returns.
  template <class F>
  bool read(const key_view& key, F&& visit) const;

  [[nodiscard]] bool contains(const key_view& key) const { return engine_->contains(Encoding::encode_key(key)); }

  /// Sets `results[i]` to `get(keys[i])`, several times as fast as separate calls in a large index.
  void get_many(std::span<const key_view> keys, std::span<std::optional<Value>> results) const {
    get_many_from(*engine_, keys, results, nullptr);
  }

  void put(const key_view& key, const value_view& value) { write(key, value, {}); }
  /// False if the key is present.
  bool insert(const key_view& key, const value_view& value) { return write(key, value, {Condition::absent}); }
  /// False if the key is absent.
  bool update(const key_view& key, const value_view& value) { return write(key, value, {Condition::present}); }
  /// False if the key is absent. It works in a full store.
  bool erase(const key_view& key) {
    return engine_->write({{Encoding::encode_key(key), {}}, true}, {Condition::present});
  }

  /// Stores `desired` if the key is present with the bytes of `expected`, padding included.
  bool compare_exchange(const key_view& key, const value_view& expected, const value_view& desired) {
    return write(key, desired, {Condition::equal, Encoding::encode_value(expected)});
  }

  /// Adds `delta` atomically, wrapping around, and returns the old value. A missing key counts as 0.
  Value fetch_add(const key_view& key, Value delta)
    requires detail::kIsCounter<Value>
  {
    const auto add = [&](std::uint64_t old) {
      return detail::counter_word(detail::counter_sum(static_cast<Value>(old), delta));
    };
    return static_cast<Value>(engine_->update_word(Encoding::encode_key(key), sizeof(Value), add));
  }

  /// Erases the keys from `from` up to but not including `to`, and returns how many. It is not atomic: a reader, or a
  /// crash, may find the range erased up to some key and the rest intact.
  std::size_t erase_range(const key_view& from, const key_view& to) {
    return engine_->erase_range(Encoding::encode_key(from), Encoding::encode_key(to));
  }

  /// Writes to be applied together. It keeps copies of them, and can be applied again, to any index of its type.
  class Batch {
   public:
    void put(const key_view& key, const value_view& value) {
      writes_.add({{Encoding::encode_key(key), Encoding::encode_value(value)}});
    }
    void erase(const key_view& key) { writes_.add({{Encoding::encode_key(key), {}}, true}); }

    [[nodiscard]] std::size_t size() const noexcept { return writes_.size(); }
    [[nodiscard]] bool empty() const noexcept { return size() == 0; }
    void clear() noexcept { writes_.clear(); }

   private:
    friend Index;
    detail::WriteList<Layout> writes_;
  };

  /// All or nothing, after a crash and to readers: whoever has seen one of its writes will see the rest. The last write
  /// to a key wins. Only those who need the same nodes wait for it. With the write buffer, other writers wait while it
  /// is logged, or for a whole drain if it exceeds a quarter of `write_buffer_bytes`.
  void apply(const Batch& batch) { engine_->apply(batch.writes_); }

  /// Fills an empty index from (key, value) pairs in strictly ascending order; anything else is `invalid_argument`.
  /// If it throws, the index is empty again, and a crash leaves the first so many pairs. The index's other writers
  /// wait for it, and so do the store's drops and backups. So the range may use other indexes, but a write to one
  /// that is being loaded is `invalid_argument`, as is a backup, check, drop or bulk load.
  template <class Pairs>
  void bulk_load(Pairs&& ascending_pairs) {
    typename detail::IndexEngine<Layout>::Loader loader(*engine_);
    for (auto&& [key, value] : ascending_pairs) loader.add({Encoding::encode_key(key), Encoding::encode_value(value)});
    loader.finish();
  }

  /// Calls `visit(key_view, value_view)` on up to `limit` keys from `from` on, ascending, and returns how many calls it
  /// made. `visit` returns void, or false to stop. It may call the index. Its views last until it returns.
  template <class F>
  std::size_t scan(const key_view& from, std::size_t limit, F&& visit) const;

  /// A position in the index, for one thread at a time. It holds no lock between calls, stays usable under any change,
  /// and sees every write completed before it moves. It starts on no entry.
  class Cursor {
   public:
    /// To the first key that is at least `key`.
    void seek(const key_view& key) { cursor_.seek({kForward, Encoding::encode_key(key)}); }
    /// To the last key that is at most `key`.
    void seek_for_prev(const key_view& key) { cursor_.seek({kBackward, Encoding::encode_key(key)}); }
    void seek_first() { cursor_.seek({kForward}); }
    void seek_last() { cursor_.seek({kBackward}); }
    /// Past either end it is on no entry, and stays so until it seeks.
    void next() { cursor_.move(kForward); }
    void prev() { cursor_.move(kBackward); }

    [[nodiscard]] bool valid() const noexcept { return cursor_.valid(); }
    /// The entry as it was when the cursor reached it. A view lasts until the cursor moves.
    [[nodiscard]] key_view key() const { return Encoding::decode_key(cursor_.record().key); }
    [[nodiscard]] value_view value() const { return Encoding::decode_value(cursor_.record().value); }

   private:
    friend Index;
    explicit Cursor(detail::RawCursor<Layout> cursor) noexcept : cursor_(std::move(cursor)) {}
    detail::RawCursor<Layout> cursor_;
  };

  [[nodiscard]] Cursor cursor() const { return Cursor(detail::RawCursor<Layout>(engine_)); }

  /// An input range of `std::pair<key_view, value_view>`, with a cursor's promises. Views last until the next element.
  /// `reversed()` gives the same entries in descending order, and `keys()` their keys alone, reading no value.
  using Range = detail::Range<Key, Value>;

  /// The keys from `from` up to but not including `to`.
  [[nodiscard]] Range range(const key_view& from, const key_view& to) const {
    return between(Encoding::encode_key(from), Encoding::encode_key(to));
  }
  [[nodiscard]] Range range_from(const key_view& from) const { return between(Encoding::encode_key(from), {}); }
  [[nodiscard]] Range all() const { return between({}, {}); }

  /// The string keys that start with the given bytes, or the tuple keys whose first fields equal the given ones. If
  /// every field is given and the last is a string, that one need only start with what is given.
  template <class... Leading>
  [[nodiscard]] Range prefix(const Leading&... leading) const {
    return Range(detail::RawCursor<Layout>(engine_), encode_prefix(leading...));
  }

  class View;
  class Edit;
  /// The index as it was at a snapshot of its store. `pmtree/view.hpp` describes both results.
  [[nodiscard]] View at(const Snapshot& snapshot) const { return View({engine_, snapshot.state_}); }
  /// The index within a transaction of its store.
  [[nodiscard]] Edit in(Transaction& transaction) { return Edit({engine_, transaction.state_}); }

  /// Exact while no write is running. The first call after a crash counts the entries, and writers wait for that.
  [[nodiscard]] std::uint64_t size() const { return engine_->size(); }

  // The rest concern the whole store, but for `stats().entries`.

  /// The mode in force, never `automatic`.
  [[nodiscard]] Durability durability() const { return engine_->durability(); }

  /// In `deferred`, makes every completed write survive power loss. In `process` it writes the files out without
  /// changing the promise. In the other modes there is nothing to do.
  void sync() { engine_->sync(); }

  /// Writes a compact copy of the store, as it was at one instant, to a new or empty folder. Readers and writers go on.
  /// It reads a snapshot, and until it is done none expires.
  void backup(const std::filesystem::path& new_dir) const { engine_->backup(new_dir); }

  [[nodiscard]] Stats stats() const { return engine_->stats(); }

  /// Verifies every invariant and checksum. It is safe on a damaged store. Writers wait for it.
  [[nodiscard]] CheckReport check() const { return engine_->check(); }

 private:
  using Condition = detail::Condition<Layout>;
  using Bound = typename Range::Bound;
  static constexpr detail::Direction kForward = detail::Direction::forward;
  static constexpr detail::Direction kBackward = detail::Direction::backward;

  friend Store;
  friend Index detail::open_index<Key, Value>(const std::filesystem::path&, const Options&, const detail::Environment&);
  friend auto& detail::engine_of<Key, Value>(const Index&);

  Index(const std::filesystem::path& dir, const Options& options, const detail::Environment& environment)
      : engine_(dir, Encoding::schema(), options, environment) {}
  Index(const Store& store, std::string_view name) : engine_(store, name, Encoding::schema()) {}

  [[gnu::always_inline]] bool write(const key_view& key, const value_view& value, const Condition& condition) {
    return engine_->write({{Encoding::encode_key(key), Encoding::encode_value(value)}}, condition);
  }
  template <class... Leading>
  [[nodiscard]] static auto encode_prefix(const Leading&... leading);
  static void get_many_from(detail::IndexEngine<Layout>& engine, std::span<const key_view> keys,
                            std::span<std::optional<Value>> results, const detail::ListedSnapshot* snapshot);
  [[nodiscard]] Range between(Bound from, Bound to) const {
    return Range(detail::RawCursor<Layout>(engine_), from, to);
  }

  detail::IndexHandle<Layout> engine_;
};

}  // namespace pmtree

#include "pmtree/detail/index_impl.hpp"
#include "pmtree/view.hpp"
