#include "storage/access.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>

#include "pmtree/detail/storage/failure.hpp"
#include "storage/inode.hpp"

namespace pmtree::detail {
namespace {

constexpr const char* kAclAttribute = "system.posix_acl_access";

/// False if the process may not make the change, or if its namespace or the file system has no such thing.
bool changed(int result, const Inode& inode) {
  if (result == 0) return true;
  if (errno == EPERM || errno == EACCES || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return false;
  fail_system(errno, inode.path(), "give it the store's owner and mode");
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
  bool same_group = status.st_gid == group || changed(fchown(descriptor, status.st_uid, group), inode);
  if (acl.empty()) {
    fremovexattr(descriptor, kAclAttribute);  // Its folder may have given it one.
  } else if (same_group) {
    same_group = changed(fsetxattr(descriptor, kAclAttribute, acl.data(), acl.size(), 0), inode);
  }
  // If the group's bits would now speak of other people, those get what everybody gets.
  const mode_t for_others = mode & S_IRWXO;
  changed(fchmod(descriptor, same_group ? mode : (mode & S_IRWXU) | (mode & for_others << 3) | for_others), inode);
  if (status.st_uid != owner) changed(fchown(descriptor, owner, static_cast<gid_t>(-1)), inode);
}

}  // namespace pmtree::detail
