#pragma once

#include <sys/types.h>

#include <string>

namespace pmtree::detail {

class Inode;

/// Who may use a file or a folder.
struct Access {
  uid_t owner;
  gid_t group;
  mode_t mode;
  std::string acl;  ///< As the kernel encodes it; empty if there is none.

  [[nodiscard]] static Access of(const Inode& inode);

  /// Gives as much of it as this process may, and never opens the file to anybody whom it would keep out.
  void grant(const Inode& inode) const;
};

}  // namespace pmtree::detail
