#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "pmtree/detail/spatial/node.hpp"

namespace pmtree::detail::spatial {

/// A squared distance, good only for comparing: 13 bits of exponent, enough for the square of any double, and then 51
/// of fraction.
using Distance = std::uint64_t;
inline constexpr Distance kInfinitelyFar = UINT64_MAX;

/// Everything that depends on the type of the coordinates. Each call does a node's worth of work, so the rest of the
/// tree is compiled once. Nodes may be changing while they are read; the caller validates.
class Space {
 public:
  struct Choice {
    unsigned slot;
    bool covers;  ///< Its box need not grow.
  };

  [[nodiscard]] static std::unique_ptr<const Space> of(Shape shape);
  virtual ~Space() = default;

  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }
  [[nodiscard]] unsigned record_words() const noexcept { return record_words_; }
  [[nodiscard]] std::uint64_t payload(const Node& node, unsigned slot) const noexcept {
    return racy_load<std::uint64_t>(node.at(layout_.payload_of(slot)));
  }

  /// Whether the box has no NaN and is not inverted.
  [[nodiscard]] virtual bool sound(const std::uint64_t* box) const noexcept = 0;
  [[nodiscard]] virtual bool covers(const std::uint64_t* outer, const std::uint64_t* inner) const noexcept = 0;
  [[nodiscard]] virtual bool stands_in(Relation relation, const std::uint64_t* box,
                                       const std::uint64_t* window) const noexcept = 0;
  [[nodiscard]] virtual std::string to_text(const std::uint64_t* box) const = 0;
  /// Makes each -0.0 a 0.0, so that equal boxes have equal bytes.
  virtual void normalize(std::uint64_t* box) const noexcept = 0;
  /// For each coordinate of the box, a number that never falls as that rises. They are part of the log's format.
  virtual void ordinals(const std::uint64_t* box, std::uint32_t* ordinals) const noexcept = 0;
  [[nodiscard]] virtual Distance distance_to(const std::uint64_t* box, const void* point) const noexcept = 0;
  /// A box that meets every box within `radius` of the point.
  virtual void around(const void* point, Distance radius, std::uint64_t* box) const noexcept = 0;

  /// Those of `slots` whose boxes stand in `relation` to `box`.
  [[nodiscard]] virtual Slots matching(const Node& node, Slots slots, Relation relation,
                                       const std::uint64_t* box) const noexcept = 0;
  /// The best of `slots`, which is not empty, to put `box` under.
  [[nodiscard]] virtual Choice choose(const Node& node, Slots slots, const std::uint64_t* box) const noexcept = 0;
  /// Sets `distances[slot]` for each of `slots`.
  virtual void measure(const Node& node, Slots slots, const void* point, Distance* distances) const noexcept = 0;
  /// The least box around `slots`, which is not empty.
  virtual void bound(const Node& node, Slots slots, std::uint64_t* box) const noexcept = 0;

  /// Copies out the records in `slots`, and returns their end.
  virtual std::uint64_t* read(const Node& node, Slots slots, std::uint64_t* records) const noexcept = 0;
  virtual void write(Node& node, unsigned slot, const std::uint64_t* record) const noexcept = 0;
  /// Moves the slot's sides outwards, or inwards, to those of `box`. Each coordinate changes atomically.
  virtual void grow(Node& node, unsigned slot, const std::uint64_t* box) const noexcept = 0;
  virtual bool shrink(Node& node, unsigned slot, const std::uint64_t* box) const noexcept = 0;

  /// Writes the records' boxes as finite doubles in the same order and roughly the same proportions. Returns whether
  /// any side is infinite.
  virtual bool approximate(std::span<const std::uint64_t> records, double* boxes) const noexcept = 0;

 protected:
  explicit Space(Shape shape) noexcept
      : layout_{shape.dims, shape.stored_bytes()}, record_words_(shape.record_words()) {}

 private:
  Layout layout_;
  unsigned record_words_;
};

}  // namespace pmtree::detail::spatial
