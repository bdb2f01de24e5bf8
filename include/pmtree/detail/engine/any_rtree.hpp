#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "pmtree/detail/engine/table_handle.hpp"
#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/spatial/shape.hpp"
#include "pmtree/options.hpp"
#include "pmtree/report.hpp"

namespace pmtree::detail {

class RTreeEngine;

/// An R-tree whose types are known only at run time. `RTree` is a typed face on it, and documents the methods.
/// Boxes, points and records are laid out as shape.hpp says.
class AnyRTree {
 public:
  using Record = std::span<const std::uint64_t>;
  /// Whole records, end to end.
  using Records = std::vector<std::uint64_t>;

  AnyRTree(const std::filesystem::path& dir, spatial::Shape shape, const Options& options,
           const Environment& environment = {});
  AnyRTree(const Store& store, std::string_view name, spatial::Shape shape);
  /// These open an existing tree with the types that its store records.
  [[nodiscard]] static AnyRTree open(const std::filesystem::path& dir, const Options& options = {});
  [[nodiscard]] static AnyRTree open(const Store& store, std::string_view name);

  void close() { handle_.close(); }
  [[nodiscard]] bool is_open() const noexcept { return handle_.is_open(); }
  [[nodiscard]] Store& store() const { return handle_.store(); }
  [[nodiscard]] RTreeEngine& engine() const;
  [[nodiscard]] const TableHandle& handle() const noexcept { return handle_; }
  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  void insert(const std::uint64_t* record);
  bool erase(const std::uint64_t* record);
  /// Throws `too_large` if one call may not hold so many.
  void require_room(std::size_t entries) const;
  void bulk_load(std::span<const std::uint64_t> records);

  /// Calls `visit(const std::uint64_t* record)` for each match until it returns false. A null `box` matches all.
  template <class F>
  void search(spatial::Relation relation, const std::uint64_t* box, F visit) const {
    const auto each = [](void* context, const std::uint64_t* record, const std::uint64_t* end, std::size_t words) {
      for (; record != end; record += words) {
        if (!(*static_cast<F*>(context))(record)) return false;
      }
      return true;
    };
    search_in_batches(relation, box, each, &visit);
  }

  /// Calls `visit(Record)` for every entry until it returns false.
  template <class F>
  void for_each(F visit) const {
    search(spatial::Relation::intersects, nullptr,
           [&](const std::uint64_t* record) { return visit(Record(record, shape_.record_words())); });
  }

  /// The lower corner, the upper corner and the id, between spaces. Each number reads back exactly.
  [[nodiscard]] std::string to_text(Record record) const;

  /// `point` is a box with equal corners.
  [[nodiscard]] Records nearest(const std::uint64_t* point, std::size_t count) const;
  void visit_nearest(const std::uint64_t* point, FunctionRef<bool(const std::uint64_t*)> visit) const;

  [[nodiscard]] std::uint64_t size() const { return handle_.table().size(); }
  [[nodiscard]] Durability durability() const { return handle_.table().durability(); }
  void sync() { handle_.table().sync(); }
  void backup(const std::filesystem::path& new_dir) const { handle_.table().backup(new_dir); }
  [[nodiscard]] Stats stats() const { return handle_.table().stats(); }
  [[nodiscard]] CheckReport check() const { return handle_.table().check(); }

 private:
  using BatchVisitor = bool (*)(void* context, const std::uint64_t* first, const std::uint64_t* end, std::size_t words);

  void search_in_batches(spatial::Relation relation, const std::uint64_t* box, BatchVisitor visit, void* context) const;

  std::filesystem::path path_;
  spatial::Shape shape_;
  TableHandle handle_;
};

}  // namespace pmtree::detail
