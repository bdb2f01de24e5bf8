// An R-tree as a snapshot or a transaction sees it. `pmtree/rtree.hpp` includes this.
#pragma once

#include "pmtree/rtree.hpp"

namespace pmtree {

/// From `RTree::at`. Its queries mean what they do on an RTree, but all show one instant. It is cheap to make, keeps
/// the snapshot alive, and is safe from any thread. A window query finds all of its entries before it visits the first.
///
/// Once the snapshot has expired, a query throws `expired`. Once the R-tree is dropped, it throws `closed`.
template <std::size_t Dims, class Coord>
class RTree<Dims, Coord>::View {
 public:
  template <class F>
  std::size_t intersecting(const Box& window, F&& visit) const {
    return search(detail::spatial::Relation::intersects, window, visit);
  }
  template <class F>
  std::size_t within(const Box& window, F&& visit) const {
    return search(detail::spatial::Relation::within, window, visit);
  }

  [[nodiscard]] std::vector<Entry> nearest(const Point& point, std::size_t k) const {
    return decode_all(viewpoint_.nearest(encode({point, point}, 0).data(), k));
  }
  template <class F>
    requires std::is_invocable_v<F&, const Entry&>
  std::size_t nearest(const Point& point, F&& visit) const {
    std::size_t count = 0;
    viewpoint_.visit_nearest(encode({point, point}, 0).data(), counting(visit, count));
    return count;
  }

 private:
  friend RTree;
  friend Edit;

  explicit View(detail::RTreeViewpoint viewpoint) noexcept : viewpoint_(std::move(viewpoint)) {}

  template <class F>
  std::size_t search(detail::spatial::Relation relation, const Box& window, F& visit) const {
    const detail::AnyRTree::Records records = viewpoint_.search(relation, encode(window, 0).data());
    std::size_t count = 0;
    const auto each = counting(visit, count);
    for (std::size_t at = 0; at < records.size() && each(&records[at]);) at += kShape.record_words();
    return count;
  }

  detail::RTreeViewpoint viewpoint_;
};

/// From `RTree::in`: a View that sees the transaction's own writes, and makes them.
///
/// What a window has matched must be the same at the commit. For `nearest` that holds of a box around all that it has
/// given, or a larger one.
template <std::size_t Dims, class Coord>
class RTree<Dims, Coord>::Edit : public View {
 public:
  void insert(const Box& box, std::uint64_t id) const { this->viewpoint_.insert(encode(box, id).data()); }
  /// Whether there was such an entry.
  Erased<bool> erase(const Box& box, std::uint64_t id) const {
    return Erased<bool>(this->viewpoint_.erase(encode(box, id).data()));
  }

 private:
  friend RTree;

  explicit Edit(detail::RTreeViewpoint viewpoint) noexcept : View(std::move(viewpoint)) {}
};

}  // namespace pmtree
