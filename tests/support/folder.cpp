#include "support/folder.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <system_error>

#include "pmtree/detail/storage/directory.hpp"
#include "pmtree/detail/storage/format.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPageBytes = Content::kPageBytes;
alignas(64) constexpr std::array<std::byte, kPageBytes> kZeros{};

void require_success(bool succeeded, const fs::path& path) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), path.string());
}

fs::path make_temporary_folder() {
  constexpr std::uintmax_t kRoom = std::uintmax_t{512} << 20;
  std::error_code error;
  const bool roomy = fs::space("/dev/shm", error).available >= kRoom && !error && access("/dev/shm", W_OK) == 0;
  std::string name = (roomy ? "/dev/shm" : fs::temp_directory_path()) / "pmtree-crash-XXXXXX";
  require_success(mkdtemp(name.data()) != nullptr, name);
  return fs::absolute(name);
}

void create_file(const fs::path& path, std::size_t bytes) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  require_success(descriptor >= 0, path);
  errno = bytes == 0 ? 0 : posix_fallocate(descriptor, 0, static_cast<off_t>(bytes));
  require_success(errno == 0 && close(descriptor) == 0, path);
}

}  // namespace

void Content::resize(std::size_t bytes) {
  if (const std::size_t used = bytes % kPageBytes; bytes < size_ && used != 0) {
    write(bytes, std::span(kZeros).subspan(used));
  }
  size_ = bytes;
  pages_.resize((bytes + kPageBytes - 1) / kPageBytes);
}

const std::byte* Content::at(std::size_t offset) const noexcept {
  const std::size_t page = offset / kPageBytes;
  return (page < pages_.size() && pages_[page] ? pages_[page]->data() : kZeros.data()) + offset % kPageBytes;
}

void Content::write(std::size_t offset, std::span<const std::byte> bytes) {
  if (offset / kPageBytes >= pages_.size() || std::memcmp(at(offset), bytes.data(), bytes.size()) == 0) return;
  std::shared_ptr<Page>& page = pages_[offset / kPageBytes];
  if (page.use_count() != 1) page = std::make_shared<Page>(page ? *page : kZeros);
  std::memcpy(page->data() + offset % kPageBytes, bytes.data(), bytes.size());
}

bool Content::shares_start(const Content& other, std::size_t end) const noexcept {
  return end <= std::min(size_, other.size_) &&
         std::equal(pages_.begin(), pages_.begin() + static_cast<std::ptrdiff_t>(end / kPageBytes),
                    other.pages_.begin());
}

std::string read_file(const std::filesystem::path& file) {
  std::string bytes(std::filesystem::file_size(file), '\0');
  std::ifstream(file).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

void overwrite(const std::filesystem::path& file, std::uint64_t offset, std::string_view bytes) {
  std::fstream(file).seekp(static_cast<std::streamoff>(offset)) << bytes;
}

std::size_t constant_start(const std::string& name) { return detail::pool_number_in(name) ? detail::kArenaOffset : 0; }

struct Folder::View {
  std::span<std::byte> bytes;
  std::string restored_name;
  Content restored;

  View(const fs::path& path, std::size_t size) {
    if (size == 0) return;
    const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
    void* const base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require_success(base != MAP_FAILED && close(descriptor) == 0, path);
    bytes = {static_cast<std::byte*>(base), size};
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() {
    if (!bytes.empty()) munmap(bytes.data(), bytes.size());
  }
};

Folder::Folder() : path_(make_temporary_folder()) {}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

Folder::Listing Folder::list() {
  Listing listing;
  decltype(views_) kept;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    struct stat status = {};
    if (lstat(entry.path().c_str(), &status) != 0) continue;
    const std::size_t size = S_ISREG(status.st_mode) ? static_cast<std::size_t>(status.st_size) : 0;
    std::unique_ptr<View>& view = kept[status.st_ino];
    if (!view) view = std::move(views_[status.st_ino]);
    if (!view || view->bytes.size() != size) view = std::make_unique<View>(entry.path(), size);
    listing[entry.path().native().substr(path_.native().size() + 1)] = {status.st_ino, S_ISDIR(status.st_mode),
                                                                        view->bytes};
  }
  views_ = std::move(kept);
  return listing;
}

Files Folder::read() {
  Files files;
  for (const auto& [name, entry] : list()) {
    std::optional<Content>& content = files[name];
    if (entry.is_folder) continue;
    content.emplace().resize(entry.bytes.size());
    for (std::size_t at = 0; at < entry.bytes.size(); at += kPageBytes) {
      content->write(at, entry.bytes.subspan(at, std::min(kPageBytes, entry.bytes.size() - at)));
    }
  }
  return files;
}

void Folder::restore(const Files& files) {
  Listing listing = list();
  bool changed = 0 != std::erase_if(listing, [&](const auto& named) {
                   const auto& [name, entry] = named;
                   const auto wanted = files.find(name);
                   const bool fits = wanted != files.end() && entry.is_folder == !wanted->second &&
                                     (entry.is_folder || entry.bytes.size() == wanted->second->size());
                   if (!fits) fs::remove_all(path_ / name);
                   return !fits;
                 });
  for (const auto& [name, content] : files) {
    if (listing.contains(name)) continue;
    changed = true;
    if (content) {
      create_file(path_ / name, content->size());
    } else {
      fs::create_directory(path_ / name);
    }
  }
  if (changed) listing = list();
  for (const auto& [name, content] : files) {
    if (!content) continue;
    View& view = *views_.at(listing.at(name).inode);
    const std::size_t constant = constant_start(name);
    const bool skip = view.restored_name == name && content->shares_start(view.restored, constant);
    for (std::size_t at = skip ? constant : 0; at < content->size(); at += kPageBytes) {
      const std::size_t bytes = std::min(kPageBytes, content->size() - at);
      if (std::memcmp(&view.bytes[at], content->at(at), bytes) != 0)
        std::memcpy(&view.bytes[at], content->at(at), bytes);
    }
    if (skip) continue;
    view.restored_name = name;
    view.restored = *content;
  }
}

}  // namespace pmtree::testing
