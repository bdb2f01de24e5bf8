#include "page_cache.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "records.hpp"
#include "stopwatch.hpp"
#include "ycsb/output_file.hpp"
#include "ycsb/run/disk_usage.hpp"

namespace disk {
namespace {

/// Open for reading.
class File {
 public:
  explicit File(std::filesystem::path path) : path_(std::move(path)), fd_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (fd_ < 0) fail("open", errno);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(fd_); }

  void sync() const {
    if (fdatasync(fd_) != 0) fail("sync", errno);
  }

  /// The kernel drops only clean pages, hence the sync.
  void evict() const {
    sync();
    if (const int error = posix_fadvise(fd_, 0, 0, POSIX_FADV_DONTNEED)) fail("evict", error);
  }

  [[nodiscard]] std::uint64_t cached_bytes() const {
    const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t bytes = std::filesystem::file_size(path_);
    if (bytes == 0) return 0;
    std::vector<unsigned char> pages((bytes + page_bytes - 1) / page_bytes);
    void* const map = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fd_, 0);
    if (map == MAP_FAILED) fail("map", errno);
    const int error = mincore(map, bytes, pages.data()) == 0 ? 0 : errno;
    munmap(map, bytes);
    if (error != 0) fail("find the cached pages of", error);
    return page_bytes * static_cast<std::size_t>(std::ranges::count_if(pages, [](auto page) { return page & 1; }));
  }

  /// Returns how many bytes it read: 0 at the end.
  std::size_t read_next(std::span<char> buffer) {
    const ssize_t bytes = read(fd_, buffer.data(), buffer.size());
    if (bytes < 0) fail("read", errno);
    return static_cast<std::size_t>(bytes);
  }

 private:
  [[noreturn]] void fail(const std::string& action, int error) const {
    throw std::system_error(error, std::generic_category(), "cannot " + action + " " + path_.string());
  }

  std::filesystem::path path_;
  int fd_;
};

}  // namespace

bool evict(const std::filesystem::path& dir) {
  std::uint64_t cached = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(dir)) {
    if (!entry.is_regular_file()) continue;
    const File file(entry.path());
    file.evict();
    cached += file.cached_bytes();
  }
  return cached <= ycsb::disk_usage(dir) / 100;
}

PlainFileSpeeds plain_file_speeds(const std::filesystem::path& dir, std::uint64_t bytes) {
  constexpr std::size_t kChunkBytes = 1 << 20;
  const std::filesystem::path path = dir / "sequential";
  const Values random(kChunkBytes, 0);
  ycsb::OutputFile out(path);
  for (std::uint64_t done = 0; done < bytes; done += kChunkBytes) out.stream() << random.of(Key::hashed(done).view());
  out.close();

  File file(path);
  file.evict();
  std::vector<char> buffer(kChunkBytes);
  std::uint64_t total = 0;
  const Stopwatch reading;
  while (const std::size_t got = file.read_next(buffer)) total += got;
  const double read_seconds = reading.elapsed();

  file.evict();
  const std::filesystem::path copy_path = dir / "sequential-copy";
  const Stopwatch copying;
  std::filesystem::copy_file(path, copy_path);
  const File copy(copy_path);
  copy.sync();
  const double copy_seconds = copying.elapsed();

  std::filesystem::remove(path);
  std::filesystem::remove(copy_path);
  return {.read = static_cast<double>(total) / read_seconds, .copy = static_cast<double>(total) / copy_seconds};
}

}  // namespace disk
