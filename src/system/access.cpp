#include "pmtree/detail/system/access.hpp"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/system/inode.hpp"

namespace pmtree::detail {
namespace {

constexpr const char* kAclAttribute = "system.posix_acl_access";

/// False if the process may not make the change, or if its namespace or the file system has no such thing.
bool changed(int result, const Inode& inode) {
  if (result == 0) return true;
  if (errno == EPERM || errno == EACCES || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return false;
  fail_system(errno, inode.path(), "give it the store's owner and mode");
}

/// The list for a file that has another owner or group than `access` says: those keep their rights by name, and the
/// new group gets no more than everybody.
std::string adapted_acl(const Access& access, bool same_owner, bool same_group) {
  using Entry = posix_acl_xattr_entry;
  constexpr std::size_t kHeaderBytes = sizeof(posix_acl_xattr_header);
  std::vector<Entry> entries((access.acl.size() - kHeaderBytes) / sizeof(Entry));
  std::memcpy(entries.data(), &access.acl[kHeaderBytes], entries.size() * sizeof(Entry));
  const auto rights_of = [&](std::uint16_t tag) -> std::uint16_t& {
    return std::ranges::find(entries, tag, &Entry::e_tag)->e_perm;
  };
  const auto add = [&](const Entry& named) {
    std::erase_if(entries, [&](const Entry& entry) { return entry.e_tag == named.e_tag && entry.e_id == named.e_id; });
    entries.push_back(named);
  };
  if (!same_owner) add({ACL_USER, rights_of(ACL_USER_OBJ), access.owner});
  if (!same_group) {
    add({ACL_GROUP, rights_of(ACL_GROUP_OBJ), access.group});
    rights_of(ACL_GROUP_OBJ) &= rights_of(ACL_OTHER);
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.e_tag, entry.e_id); });
  return access.acl.substr(0, kHeaderBytes)
      .append(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry));
}

void set_rights(const Inode& inode, const Access& access, bool same_owner, bool same_group) {
  bool exact = same_group;
  if (access.acl.empty()) {
    fremovexattr(inode.descriptor(), kAclAttribute);  // Its folder may have given it one.
  } else {
    const std::string acl = adapted_acl(access, same_owner, same_group);
    exact = changed(fsetxattr(inode.descriptor(), kAclAttribute, acl.data(), acl.size(), 0), inode);
  }
  // If the group's bits would now speak of other people, those get what everybody gets.
  const mode_t for_others = access.mode & S_IRWXO;
  const mode_t narrowed = access.mode & (S_IRWXU | for_others << 3 | for_others);
  changed(fchmod(inode.descriptor(), exact ? access.mode : narrowed), inode);
}

}  // namespace

Access Access::of(const Inode& inode) {
  const struct stat status = inode.status();
  Access access = {status.st_uid, status.st_gid, status.st_mode & (S_ISGID | ACCESSPERMS), {}};
  if (const ssize_t bytes = fgetxattr(inode.descriptor(), kAclAttribute, nullptr, 0); bytes > 0) {
    access.acl.resize(static_cast<std::size_t>(bytes));
    if (fgetxattr(inode.descriptor(), kAclAttribute, access.acl.data(), access.acl.size()) != bytes) {
      fail_system(errno, inode.path(), "read its access list");
    }
  }
  return access;
}

void Access::grant(const Inode& inode) const {
  const int descriptor = inode.descriptor();
  const struct stat status = inode.status();
  const bool same_group = status.st_gid == group || changed(fchown(descriptor, status.st_uid, group), inode);
  set_rights(inode, *this, true, same_group);  // While the file is still ours.
  const bool same_owner = status.st_uid == owner || changed(fchown(descriptor, owner, static_cast<gid_t>(-1)), inode);
  if (!same_owner && !acl.empty()) set_rights(inode, *this, false, same_group);
}

}  // namespace pmtree::detail
