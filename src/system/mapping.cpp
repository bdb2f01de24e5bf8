#include "pmtree/detail/system/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/platform/poison.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

/// Whether the cache holds any of these pages, which lie within one huge page.
bool is_partly_cached(std::span<std::byte> mapped, ByteRange range) noexcept {
  std::array<unsigned char, kHugePageBytes / kPageBytes> cached = {};
  if (mincore(&mapped[range.begin], range.size(), cached.data()) != 0) return true;
  return std::ranges::any_of(cached, [](unsigned char page) { return (page & 1) != 0; });
}

/// Only the folios that lie wholly in the range go, and only if they are clean.
void evict(const File& file, std::span<std::byte> mapped, ByteRange range) noexcept {
  madvise(&mapped[range.begin], range.size(), MADV_DONTNEED);
  posix_fadvise(file.descriptor(), static_cast<off_t>(range.begin), static_cast<off_t>(range.size()),
                POSIX_FADV_DONTNEED);
}

/// Returns whether it could.
bool evict_over_holes(const File& file, std::span<std::byte> mapped, ByteRange huge_page) noexcept {
  constexpr int kTries = 4;  // A folio stays if a reader maps it again in the middle of `evict`.
  const auto page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  for (ByteRange rest = huge_page; !rest.empty();) {
    const std::optional<ByteRange> hole = file.first_hole(rest);
    if (!hole || hole->empty()) break;
    const ByteRange pages = {round_up(hole->begin, page_bytes), hole->end / page_bytes * page_bytes};
    // What is still cached once the hole's own folios have gone reaches out of it.
    for (int tried = 0; !pages.empty() && is_partly_cached(mapped, pages); ++tried) {
      if (tried == kTries) return false;
      evict(file, mapped, tried == 0 ? pages : huge_page);
    }
    rest.begin = hole->end;
  }
  return true;
}

constexpr std::string_view kMapFile = "map the file";

/// Returns an errno.
int map_over(std::span<std::byte> place, const File& file, Mapping::Mode mode) {
  const int flags = mode == Mapping::Mode::dax       ? MAP_SHARED_VALIDATE | MAP_SYNC
                    : mode == Mapping::Mode::overlay ? MAP_PRIVATE | MAP_NORESERVE
                                                     : MAP_SHARED;
  const int access = mode == Mapping::Mode::read ? PROT_READ : PROT_READ | PROT_WRITE;
  const std::unique_lock no_fork = hold_off_fork();
  if (mmap(place.data(), place.size(), access, flags | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) return errno;
  madvise(place.data(), place.size(), MADV_DONTFORK);
  return 0;
}

}  // namespace

Mapping::Mapping(const File& file, std::uint64_t bytes, Mode mode) {
  file.permit(FileOp::map, kMapFile);
  const std::size_t padded = round_up(bytes, kPageBytes) + kHugePageBytes;
  void* const reserved = mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reserved == MAP_FAILED) fail_system(errno, file.path(), kMapFile);

  auto* const first = static_cast<std::byte*>(reserved);
  auto* const base = reinterpret_cast<std::byte*>(round_up(reinterpret_cast<std::uintptr_t>(first), kHugePageBytes));
  if (const int error = map_over({base, bytes}, file, mode)) {
    munmap(reserved, padded);
    fail_system(error, file.path(), kMapFile);
  }
  std::byte* const end = base + round_up(bytes, kPageBytes);
  if (base != first) munmap(first, static_cast<std::size_t>(base - first));
  munmap(end, static_cast<std::size_t>(first + padded - end));
  bytes_ = {base, bytes};
}

void Mapping::remap(const File& file, Mode mode) {
  if (const int error = map_over(bytes_, file, mode)) fail_system(error, file.path(), kMapFile);
}

bool Mapping::populate(ByteRange range) const noexcept {
  constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ; older C libraries lack the name.
  const auto page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t begin = range.begin / page_bytes * page_bytes;
  return madvise(bytes_.data() + begin, range.end - begin, kPopulateRead) == 0 || errno != EFAULT;
}

void Mapping::require_readable(const File& file, ByteRange range) const {
  if (populate(range)) return;
  fail(Errc::io, file.path(), "the device cannot read all of the file",
       "repair the device and mount it again, or copy what is readable with `pmtree salvage`");
}

bool Mapping::is_cached(ByteRange range) const noexcept {
  const auto page_bytes = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  range.begin -= range.begin % page_bytes;
  std::array<unsigned char, kHugePageBytes / kPageBytes> pages = {};
  return mincore(&bytes_[range.begin], range.size(), pages.data()) == 0 &&
         std::ranges::all_of(std::span(pages).first(round_up(range.size(), page_bytes) / page_bytes),
                             [](unsigned char page) { return (page & 1) != 0; });
}

ByteRange Mapping::evict_folios_over_holes(const File& file, ByteRange range) const noexcept {
  ByteRange reach = range;
  // A folio is aligned to its size, so one that reaches out of the range holds its first byte or its last.
  for (const std::uint64_t offset : {range.begin, range.end - 1}) {
    const std::uint64_t begin = offset / kHugePageBytes * kHugePageBytes;
    const ByteRange around = {begin, std::min<std::uint64_t>(begin + kHugePageBytes, bytes_.size())};
    if (!evict_over_holes(file, bytes_, around))
      reach = {std::min(reach.begin, around.begin), std::max(reach.end, around.end)};
    if (range.end <= around.end) break;
  }
  return reach;
}

void Mapping::poison(ByteRange range) const noexcept {
  may_be_poisoned_ = true;
  detail::poison(bytes_.subspan(range.begin, range.size()));
}

void Mapping::unpoison_all() const noexcept {
  if (may_be_poisoned_) unpoison(bytes_);
}

std::span<std::byte> Mapping::release_as_copy_of(std::span<const std::span<std::byte>> parts) {
  const std::size_t size = bytes_.size();
  void* const copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (copy == MAP_FAILED) throw std::bad_alloc();
  unpoison_all();
  for (const std::span<std::byte> part : parts) {
    std::ranges::copy(part, static_cast<std::byte*>(copy) + (part.data() - bytes_.data()));
  }
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.data()) != MAP_FAILED) return release();
  munmap(copy, size);
  throw std::bad_alloc();
}

Mapping::~Mapping() {
  if (bytes_.empty()) return;
  unpoison_all();
  munmap(bytes_.data(), bytes_.size());
}

}  // namespace pmtree::detail
