#include "pmtree/detail/engine/table.hpp"

#include "pmtree/detail/engine/load_lock.hpp"
#include "pmtree/detail/engine/read_only_store.hpp"
#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {

std::uint64_t Table::known_size() { return base().entries().read().value(); }

std::optional<std::uint64_t> Table::try_size() {
  return reporting_memory(store_.storage().path(), [&]() -> std::optional<std::uint64_t> {
    if (ReadOnlyStore* const reader = store_.read_only()) return reader->size_of(*this);
    EntryCount& entries = base().entries();
    if (!entries.read()) {
      const WritePath::Exclusive exclusive(store_.write_path());
      if (is_open() && !entries.read()) entries.set(count_entries());
    }
    return entries.read() ? std::optional(known_size()) : std::nullopt;
  });
}

std::uint64_t Table::size() {
  const std::optional<std::uint64_t> count = try_size();
  if (!count) fail_closed();
  return *count;
}

Durability Table::durability() const noexcept { return store_.storage().persistence().mode(); }
void Table::sync() { store_.sync(); }
void Table::backup(const std::filesystem::path& new_dir) { store_.backup(new_dir); }
CheckReport Table::check() { return store_.check(); }

Stats Table::stats() {
  Stats stats = store_.stats();
  stats.entries = size();
  return stats;
}

Table::LoadLock::LoadLock(Table& table)
    : table_(table), no_maintenance_(table.store_.maintenance()), one_loader_(table.loading_) {
  if (!table.is_open()) fail_closed();
  const WriteGate::Pause pause(table.store_.storage().gate());
  table.is_loading_ = true;
  ++table.disturbances_;
}

Table::LoadLock::~LoadLock() {
  const WriteGate::Pause pause(table_.store_.storage().gate());
  table_.is_loading_ = false;
  --table_.disturbances_;
}

}  // namespace pmtree::detail
