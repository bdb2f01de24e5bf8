#include "pmtree/detail/system/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// Whether the cache holds any page of a hole. `range` is at most a huge page.
bool caches_a_hole(const File& file, std::span<std::byte> mapped, ByteRange range) noexcept {
  const auto page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  while (!range.empty()) {
    const std::optional<ByteRange> hole = file.first_hole(range);
    if (!hole || hole->empty()) return false;
    const std::uint64_t begin = hole->begin / page_bytes * page_bytes;
    std::array<unsigned char, kHugePageBytes / kPageBytes> cached = {};
    if (mincore(&mapped[begin], hole->end - begin, cached.data()) != 0) return true;
    if (std::ranges::any_of(cached, [](unsigned char page) { return (page & 1) != 0; })) return true;
    range.begin = hole->end;
  }
  return false;
}

}  // namespace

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

void Mapping::evict_folios_over_holes(const File& file, ByteRange range) const noexcept {
  constexpr int kTries = 4;  // A folio stays if a reader maps it again between the two calls.
  // A folio is aligned to its size, so one that reaches out of the range holds its first byte or its last.
  for (const std::uint64_t offset : {range.begin, range.end - 1}) {
    const std::uint64_t begin = offset / kHugePageBytes * kHugePageBytes;
    const ByteRange around = {begin, std::min<std::uint64_t>(begin + kHugePageBytes, bytes_.size())};
    for (int tried = 0; tried < kTries && caches_a_hole(file, bytes_, around); ++tried) {
      madvise(&bytes_[begin], around.size(), MADV_DONTNEED);
      posix_fadvise(file.descriptor(), static_cast<off_t>(begin), static_cast<off_t>(around.size()),
                    POSIX_FADV_DONTNEED);
    }
    if (range.end <= around.end) return;
  }
}

Mapping::~Mapping() {
  unpoison(bytes_);
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace pmtree::detail
