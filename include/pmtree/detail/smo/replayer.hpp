// Replays the SMO logs into the ARTs of all a store's trees, a round at a time.
//
// Replay touches only the ART, and repeating it from any earlier point gives the same result. An unlinked node is
// freed by the atomic update that retires its entry, so every node that a pending entry names still has its anchor.
//
// Only the changes to one anchor need their order. So a long round is *divided* by the ARTs' subtrees, and any threads
// may take its parts at once. What would change a node above those subtrees is left to the leader, who does it last.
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
  };
  /// Throws `corrupt` if there is no such node.
  using PlaceOf = Place (*)(const Storage&, Ref node);

  Replayer(Storage& storage, SmoLog& log, PlaceOf place_of) noexcept
      : storage_(storage), log_(log), place_of_(place_of) {}

  /// Replays what has been published by now. There is one leader at a time.
  void lead();
  /// Takes parts of a divided round, if there is one, and returns whether it did. The leader gets any failure.
  bool assist() noexcept { return parts_.assist(); }

 private:
  struct Change {
    Ref logged;
    bool is_of_batch;
    bool is_done = false;
    std::optional<ArtEditor::Subtree> subtree = {};
  };
  class Updates;

  void replay_round();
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
