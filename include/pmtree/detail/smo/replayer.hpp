// Replays the SMO logs into the ARTs of all a store's trees, a cut at a time.
//
// Replay touches only the ART, and repeating it gives the same result. The entries of a cut need no order. Of the nodes
// that they link at one anchor, they unlink all but one at most, and only that one is inserted. A removal does nothing
// where it finds another node. Unlinked nodes are freed only when the whole cut is in the ARTs, so until then every
// node that an entry names still has its anchor.
//
// A long cut is *divided* by the ARTs' subtrees, and any threads may take its parts at once. What would change a node
// above those subtrees is left to the leader, who does it last.
#pragma once

#include <string>
#include <vector>

#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/search/art_editor.hpp"
#include "pmtree/detail/smo/smo_log.hpp"

namespace pmtree::detail {

class Replayer {
 public:
  /// Where a data node belongs in the search layer.
  struct Place {
    Ref index_root;
    std::string anchor;  ///< As the ART spells it.
    Buckets buckets;
  };
  /// Throws `corrupt` if there is no such node.
  using PlaceOf = Place (*)(const Storage&, Ref node);

  Replayer(Storage& storage, SmoLog& log, PlaceOf place_of) noexcept
      : storage_(storage), log_(log), place_of_(place_of) {}

  /// Replays what has been published by now. Unless it `waits`, a writer that is held up can keep some of that back.
  /// There is one leader at a time.
  void lead(bool waits);
  /// Takes parts of a divided cut, if there is one, and returns whether it did. The leader gets any failure.
  bool assist() noexcept { return parts_.assist(); }

 private:
  struct Change {
    Ref logged;
    bool is_of_batch;
    bool is_done = false;
    std::optional<ArtEditor::Subtree> subtree = {};
  };
  class Updates;

  /// What the ARTs have yet to learn of these entries.
  [[nodiscard]] std::vector<Change> changes_of(std::span<const Ref> entries) const;
  /// Frees the blocks of the cut's entries, and marks them replayed.
  void retire(Updates& updates, const SmoLog::Cut& cut) const;
  /// Does the changes that stay within subtrees.
  void divide(std::vector<Change>& changes);
  /// Returns false, having done nothing, if the change would reach above its subtree.
  [[nodiscard]] bool replay(Updates& updates, const Change& change) const;

  Storage& storage_;
  SmoLog& log_;
  PlaceOf place_of_;
  SharedLoop parts_;
};

}  // namespace pmtree::detail
