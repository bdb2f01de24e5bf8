#include "pmtree/detail/system/failure.hpp"

#include <cerrno>
#include <string>
#include <system_error>

namespace pmtree::detail {

void fail(Errc code, const std::filesystem::path& place, std::string_view cause, std::string_view remedy) {
  throw Error(code, "pmtree: " + place.string() + ": " + std::string(cause) + "; " + std::string(remedy));
}

void fail_corrupt(const std::filesystem::path& place, std::string_view cause) {
  fail(Errc::corrupt, place, cause, "restore a backup, or copy what is readable with `pmtree salvage`");
}

void fail_closed() {
  throw Error(
      Errc::closed,
      "pmtree: the store or index has been closed, dropped, moved from, or inherited through fork; open it again");
}

void fail_out_of_memory(const std::filesystem::path& place) {
  fail(Errc::no_space, place, "out of memory", "free some, or raise the process's limit");
}

void fail_out_of_memory(const char* place) { fail_out_of_memory(std::filesystem::path(place)); }

void fail_system(int error, const std::filesystem::path& place, std::string_view action) {
  const std::string cause = "cannot " + std::string(action) + " (" + std::generic_category().message(error) + ")";
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      fail(Errc::no_space, place, cause, "free some space on the device, or erase entries");
    case EFBIG:
    case ENOMEM:
    case EAGAIN:
      fail(Errc::no_space, place, cause, "raise the process's limits (see ulimit), or erase entries");
    case EACCES:
    case EPERM:
    case EROFS:
      fail(Errc::io, place, cause, "give this user read and write access to the store");
    default:
      fail(Errc::io, place, cause, "check the path and the device, then try again");
  }
}

}  // namespace pmtree::detail
