// What a query lays over the entries that it finds in a tree: other numbers of copies for some of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pmtree/detail/spatial/space.hpp"

namespace pmtree::detail::spatial {

/// What any series of inserts and erases of one entry does to its number of copies.
struct Recount {
  std::int64_t added = 0;
  std::int64_t least = 0;  ///< An erase of the last copy is not made up for by an earlier lack of one.

  /// The same result from any number.
  [[nodiscard]] static constexpr Recount to(std::uint64_t copies) noexcept {
    return {INT64_MIN / 2, static_cast<std::int64_t>(copies)};
  }
  [[nodiscard]] constexpr Recount then_insert() const noexcept { return {added + 1, least + 1}; }
  [[nodiscard]] constexpr Recount then_erase() const noexcept { return {added - 1, least != 0 ? least - 1 : 0}; }
  [[nodiscard]] constexpr std::uint64_t of(std::uint64_t copies) const noexcept {
    return static_cast<std::uint64_t>(std::max(static_cast<std::int64_t>(copies) + added, least));
  }
};

class Recounts {
 public:
  explicit Recounts(const Space& space) noexcept : space_(space), words_(space.record_words()) {}

  [[nodiscard]] bool empty() const noexcept { return records_.empty(); }
  /// Of several for one entry, that with the highest `rank` counts, and among equals the last.
  void add(const std::uint64_t* record, Recount recount, std::uint64_t rank = 0);
  /// The same for entries that have one copy each. Several of these for one entry come only with an `add` for it too.
  void add_singles(std::span<const std::uint64_t> records, std::uint64_t rank);

  /// Whether the entry has a recount, which then takes note of one copy that the caller has found.
  [[nodiscard]] bool takes(const std::uint64_t* record) noexcept;
  /// Must come between the last `add` and the first `takes`.
  void index();
  /// The entries, each as often as its recount says. They lie in this, or in `room`.
  [[nodiscard]] std::span<const std::uint64_t> entries(std::vector<std::uint64_t>& room);
  /// All three, for a whole result.
  void lay_over(std::vector<std::uint64_t>& records);

 private:
  struct Item {
    Recount recount;
    std::uint64_t rank;
    std::uint64_t found;
  };

  void itemize();
  [[nodiscard]] std::uint32_t& slot_for(const std::uint64_t* record) noexcept;

  const Space& space_;
  const std::size_t words_;
  std::vector<std::uint64_t> records_;
  std::vector<Item> items_;  // For the first records. The rest are singles of one rank, and may never need any.
  std::uint64_t singles_rank_ = 0;
  std::vector<std::uint32_t> slots_;  // A hash table of the items' positions from 1.
  bool may_repeat_ = false;
};

}  // namespace pmtree::detail::spatial
