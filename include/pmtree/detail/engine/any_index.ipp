#include "pmtree/detail/engine/any_index.hpp"

#include <utility>

#include "pmtree/detail/data/owned_sink.hpp"
#include "pmtree/detail/engine/raw_cursor.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/tree/tree_writes.hpp"

namespace pmtree::detail {
namespace {

/// A word may be wider than the caller's type.
template <NodeLayout Layout>
std::string_view callers_value(const typename Layout::Value& value, const Schema& schema) noexcept {
  return value_bytes(value).substr(0, Layout::kFixedSize ? schema.value_bytes : std::string_view::npos);
}

template <NodeLayout Layout>
class LayoutCursor final : public AnyIndex::Cursor {
 public:
  LayoutCursor(const IndexHandle<Layout>& engine, Reading reading)
      : cursor_(RawCursor<Layout>(engine).another(reading)), schema_(engine->tree().schema()) {}

  // Padding or cutting the bytes to a word may make them equal to a key that they lie beside.
  void seek(std::string_view key) override {
    cursor_.seek({Direction::forward, Layout::key_from_bytes(key)});
    if (valid() && this->key() < key) next();
  }
  void seek_for_prev(std::string_view key) override {
    cursor_.seek({Direction::backward, Layout::key_from_bytes(key)});
    if (valid() && this->key() > key) prev();
  }
  void seek_first() override { cursor_.seek({Direction::forward}); }
  void seek_last() override { cursor_.seek({Direction::backward}); }
  void next() override { cursor_.move(Direction::forward); }
  void prev() override { cursor_.move(Direction::backward); }
  [[nodiscard]] bool valid() const override { return cursor_.valid(); }

  [[nodiscard]] std::string_view key() override {
    if constexpr (Layout::kFixedSize) {
      key_ = WordBytes(cursor_.record().key);
      return key_.first(schema_.key_bytes);
    } else {
      return cursor_.record().key;
    }
  }
  [[nodiscard]] std::string_view value() override { return callers_value<Layout>(cursor_.record().value, schema_); }

 private:
  RawCursor<Layout> cursor_;
  Schema schema_;
  WordBytes key_{0};
};

template <NodeLayout Layout>
class LayoutIndex final : public AnyIndex {
 public:
  explicit LayoutIndex(IndexHandle<Layout> engine) noexcept : engine_(std::move(engine)) {}

  std::optional<std::string> get(std::string_view key) override {
    OwnedSink<Layout> sink;
    if (!engine_->get(to_write({key, {}}).key(), sink)) return std::nullopt;
    return std::string(callers_value<Layout>(sink.result(), engine_->tree().schema()));
  }
  void put(std::string_view key, std::string_view value) override { write({key, value}, {}); }
  bool erase(std::string_view key) override { return write({key, {}}, {Condition<Layout>::present}); }
  std::size_t erase_range(std::string_view from, std::string_view to) override {
    return engine_->erase_range(to_write({from, {}}).key(), to_write({to, {}}).key());
  }

  void apply(std::span<const Change> changes) override {
    WriteList<Layout> batch;
    for (const Change& change : changes) batch.add(to_write(change));
    engine_->apply(batch);
  }

  void for_each(FunctionRef<void(std::string_view, std::string_view)> visit) override {
    const Schema& schema = engine_->tree().schema();
    IndexScanner<Layout> scanner(*engine_);
    for (auto page = scanner.seek({}, kSlots); !page.empty(); page = scanner.more(kSlots)) {
      for (const typename Layout::Record& listed : page) {
        const typename Layout::Record record = scanner.whole(listed);
        if constexpr (Layout::kFixedSize) {
          visit(WordBytes(record.key).first(schema.key_bytes), callers_value<Layout>(record.value, schema));
        } else {
          visit(record.key, callers_value<Layout>(record.value, schema));
        }
      }
    }
  }
  std::unique_ptr<Cursor> cursor() override {
    return std::make_unique<LayoutCursor<Layout>>(engine_, Reading::records);
  }
  std::unique_ptr<Cursor> key_cursor() override {
    return std::make_unique<LayoutCursor<Layout>>(engine_, Reading::keys);
  }
  std::uint64_t size() override { return engine_->size(); }

 private:
  bool write(const Change& change, const Condition<Layout>& condition) {
    return engine_->write(to_write(change), condition);
  }

  void require_size(std::string_view what, std::string_view bytes, std::size_t size) const {
    if (size == 0 || bytes.size() == size) return;
    fail(Errc::invalid_argument, engine_->storage().path(),
         "the " + std::string(what) + " has " + std::to_string(bytes.size()) + " bytes",
         "this store's have " + std::to_string(size));
  }

  [[nodiscard]] Write<Layout> to_write(const Change& change) const {
    const Schema& schema = engine_->tree().schema();
    require_size("key", change.key, schema.key_bytes);
    Write<Layout> write = {{Layout::key_from_bytes(change.key), {}}, !change.value};
    if (!change.value) return write;
    require_size("value", *change.value, schema.value_bytes);
    write.record.value = Layout::value_from_bytes(*change.value);
    return write;
  }

  IndexHandle<Layout> engine_;
};

}  // namespace

std::unique_ptr<AnyIndex> AnyIndex::open(const Store& store, std::string_view name, const Schema& schema) {
  if (!schema.is_index()) fail(Errc::type_mismatch, name, "this is an " + schema.kind, "open it as one");
  return with_layout(schema, [&]<class Layout>(Layout) -> std::unique_ptr<AnyIndex> {
    return std::make_unique<LayoutIndex<Layout>>(IndexHandle<Layout>(store, name, schema));
  });
}

}  // namespace pmtree::detail
