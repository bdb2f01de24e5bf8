#include "pmtree/detail/system/mapping.hpp"

#include <sys/mman.h>

#include <cerrno>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {

Mapping::Mapping(const File& file, std::uint64_t bytes, Mode mode) {
  constexpr std::string_view kAction = "map the file";
  file.permit(FileOp::map, kAction);
  const std::size_t padded = round_up(bytes, kPageBytes) + kHugePageBytes;
  void* const reserved = mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) fail_system(errno, file.path(), kAction);

  auto* const first = static_cast<std::byte*>(reserved);
  auto* const base = reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(first), kHugePageBytes));
  const int flags = mode == Mode::dax ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  const std::unique_lock no_fork = hold_off_fork();
  if (mmap(base, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) {
    const int error = errno;
    munmap(reserved, padded);
    fail_system(error, file.path(), kAction);
  }
  madvise(base, bytes, MADV_DONTFORK);
  std::byte* const end = base + round_up(bytes, kPageBytes);
  if (base != first) munmap(first, static_cast<std::size_t>(base - first));
  munmap(end, static_cast<std::size_t>(first + padded - end));
  bytes_ = {base, bytes};
}

void Mapping::require_readable(const File& file) const {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ; older C libraries lack the name.
  if (madvise(bytes_.data(), bytes_.size(), kPopulateRead) == 0 || errno != EFAULT) return;
  fail(Errc::io, file.path(), "the device cannot read all of the file",
       "repair the device and mount it again, or copy what is readable with `pmtree salvage`");
}

Mapping::~Mapping() {
  unpoison(bytes_);
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace pmtree::detail
