// The public Store, and the handles that share it.
#include "pmtree/store.hpp"

#include <utility>

#include "pmtree/detail/engine/shared_store.hpp"
#include "pmtree/detail/storage/directory.hpp"

namespace pmtree {
namespace detail {
namespace {

std::shared_ptr<SharedStore> open_shared(const std::filesystem::path& dir, const Schema& built_in,
                                         const Options& options, const Environment& environment) {
  return reporting_memory(dir, [&] { return std::make_shared<SharedStore>(dir, built_in, options, environment); });
}

}  // namespace

SharedStore::SharedStore(const std::filesystem::path& dir, const Schema& built_in, const Options& options,
                         const Environment& environment)
    : engine(std::make_unique<StoreEngine>(dir, built_in, options, environment)),
      view(std::shared_ptr<SharedStore>(std::shared_ptr<void>(), this), false) {}

const std::shared_ptr<SharedStore>& SharedStore::of(const Store& store) {
  if (!store.is_open()) fail_closed();
  return store.shared_;
}

void SharedStore::close() {
  opener.leak_if_inherited(engine);
  if (const std::unique_ptr<StoreEngine> closing = std::move(engine)) closing->close();
}

void SharedStore::close_quietly() noexcept {
  try {
    close();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

Store open_store(const std::filesystem::path& dir, const Options& options, const Environment& environment) {
  return {open_shared(dir, Schema::none(), options, environment), true};
}

StoreEngine& engine_of(const Store& store) { return *SharedStore::of(store)->engine; }

Schema schema_of(const Store& store, std::string_view name) { return engine_of(store).existing_schema(name); }

Schema read_schema(const std::filesystem::path& dir, const Options& options) {
  if (std::optional<Schema> schema = read_built_in_schema(dir)) return std::move(*schema);
  return schema_of(Store::open(dir, options), "");
}

TableHandle::TableHandle(const std::filesystem::path& dir, const Schema& schema, const Options& options,
                         const Environment& environment)
    : store_(open_shared(dir, schema, options, environment)), owns_store_(true) {
  try {
    hold(store_->engine->table("", schema));
  } catch (...) {
    store_->close_quietly();
    throw;
  }
}

TableHandle::TableHandle(const Store& store, std::string_view name, const Schema& schema)
    : store_(SharedStore::of(store)->shared_from_this()) {
  hold(store_->engine->table(name, schema));
}

TableHandle::TableHandle(TableHandle&& other) noexcept
    : replacements_(other.replacements_), store_(std::move(other.store_)), owns_store_(other.owns_store_) {
  hold(std::move(other.table_));
  other.hold(nullptr);
}

void TableHandle::hold(std::shared_ptr<Table> table) noexcept {
  static constinit Openness closed;
  table_ = std::move(table);
  openness_ = table_ != nullptr ? table_.get() : &closed;
}

TableHandle& TableHandle::operator=(TableHandle&& other) noexcept {
  if (this == &other) return *this;
  close_quietly();
  ++replacements_;
  hold(std::move(other.table_));
  other.hold(nullptr);
  store_ = std::move(other.store_);
  owns_store_ = other.owns_store_;
  return *this;
}

TableHandle::~TableHandle() { close_quietly(); }

void TableHandle::close() {
  hold(nullptr);
  if (owns_store_ && store_ != nullptr) store_->close();
}

void TableHandle::close_quietly() noexcept {
  hold(nullptr);
  if (owns_store_ && store_ != nullptr) store_->close_quietly();
}

Store& TableHandle::store() const {
  if (table_ == nullptr || !store_->is_open()) fail_closed();
  return store_->view;
}

}  // namespace detail

Store Store::open(const std::filesystem::path& dir, const Options& options) {
  return detail::open_store(dir, options, {});
}

Store::Store(Store&& other) noexcept : shared_(other.take()), owns_(other.owns_) {}

Store& Store::operator=(Store&& other) noexcept {
  if (this == &other || is_view()) return *this;
  if (owns_ && shared_ != nullptr) shared_->close_quietly();
  shared_ = other.take();
  owns_ = other.owns_;
  return *this;
}

Store::~Store() {
  if (owns_ && shared_ != nullptr) shared_->close_quietly();
}

/// The handles' view stays as it is, whatever is moved to or from it.
bool Store::is_view() const noexcept { return shared_ != nullptr && this == &shared_->view; }

std::shared_ptr<detail::SharedStore> Store::take() noexcept {
  return is_view() ? shared_->weak_from_this().lock() : std::move(shared_);
}

void Store::close() {
  if (shared_ != nullptr) shared_->close();
}

bool Store::is_open() const noexcept { return shared_ != nullptr && shared_->is_open(); }
std::vector<std::string> Store::names() const { return detail::engine_of(*this).names(); }
bool Store::drop(std::string_view name) { return detail::engine_of(*this).drop(name); }
Durability Store::durability() const { return detail::engine_of(*this).storage().persistence().mode(); }
void Store::sync() { detail::engine_of(*this).sync(); }
void Store::backup(const std::filesystem::path& new_dir) const { detail::engine_of(*this).backup(new_dir); }
void Store::compact() { detail::engine_of(*this).compact(); }
Stats Store::stats() const { return detail::engine_of(*this).stats(); }
CheckReport Store::check() const { return detail::engine_of(*this).check(); }

}  // namespace pmtree
