#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "pmtree/detail/engine/table.hpp"
#include "pmtree/options.hpp"

namespace pmtree {
class Store;
}

namespace pmtree::detail {

struct SharedStore;

/// A share in a table, and perhaps the ownership of its store. To a child of `fork` it is closed.
class TableHandle {
 public:
  /// The table named "" of the store in `dir`, which the handle owns.
  TableHandle(const std::filesystem::path& dir, const Schema& schema, const Options& options,
              const Environment& environment);
  TableHandle(const Store& store, std::string_view name, const Schema& schema);
  TableHandle(TableHandle&& other) noexcept;
  TableHandle& operator=(TableHandle&& other) noexcept;
  ~TableHandle();

  void close();
  [[nodiscard, gnu::always_inline]] bool is_open() const noexcept { return openness_->is_open(); }

  [[nodiscard, gnu::always_inline]] Table& table() const {
    if (!is_open()) [[unlikely]] {
      fail_closed();
    }
    return static_cast<Table&>(*openness_);
  }
  /// For a cursor, which may outlive the handle.
  [[nodiscard]] std::shared_ptr<Table> share() const { return {table_, &table()}; }
  [[nodiscard]] Store& store() const;

  /// How often it has been given another table.
  [[nodiscard]] unsigned replacements() const noexcept { return replacements_; }

 private:
  void close_quietly() noexcept;

  void hold(std::shared_ptr<Table> table) noexcept;

  Openness* openness_ = nullptr;  // The table's, or else one that is closed, so that a lookup tests for no null.
  std::shared_ptr<Table> table_;
  unsigned replacements_ = 0;
  std::shared_ptr<SharedStore> store_;
  bool owns_store_ = false;
};

/// A handle to a table of a known class.
template <class Engine>
class EngineHandle : public TableHandle {
 public:
  using TableHandle::TableHandle;

  [[gnu::always_inline]] Engine& operator*() const { return static_cast<Engine&>(table()); }
  [[gnu::always_inline]] Engine* operator->() const { return &**this; }
};

/// The schema of the table of this name. Throws `not_found` if there is none.
[[nodiscard]] Schema schema_of(const Store& store, std::string_view name);
/// The same for the table named "" of the store in `dir`. As a rule that does not need to open the store.
[[nodiscard]] Schema read_schema(const std::filesystem::path& dir, const Options& options = {});

}  // namespace pmtree::detail
