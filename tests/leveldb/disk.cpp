#include "disk.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string_view>
#include <system_error>

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;

constexpr Media::FileId kRoot = Media::kFolder;
constexpr std::size_t kPageBytes = Content::kPageBytes;

std::uint64_t inode_of(const fs::path& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) throw std::system_error(errno, std::generic_category(), path.string());
  return status.st_ino;
}

/// The pages that are not all zeros, by offset.
std::map<std::size_t, std::string_view> data_in(const Content& content) {
  const std::byte* const zeros = Content().at(0);
  std::map<std::size_t, std::string_view> pages;
  for (std::size_t at = 0; at < content.size(); at += kPageBytes) {
    if (content.at(at) == zeros) continue;
    const std::string_view page(reinterpret_cast<const char*>(content.at(at)),
                                std::min(kPageBytes, content.size() - at));
    if (page.find_first_not_of('\0') != std::string_view::npos) pages[at] = page;
  }
  return pages;
}

/// Every subset of a few. Of more: none, all, each by itself, and all but each.
std::set<std::set<std::size_t>> subsets_of(const std::set<std::size_t>& all) {
  constexpr std::size_t kFew = 4;
  std::set<std::set<std::size_t>> subsets = {{}, all};
  for (const std::size_t one : all) {
    for (std::set<std::size_t> subset : all.size() <= kFew ? subsets : decltype(subsets){{}, all}) {
      if (subset.erase(one) == 0) subset.insert(one);
      subsets.insert(std::move(subset));
    }
  }
  return subsets;
}

}  // namespace

std::uint64_t digest_of(const Files& files) {
  std::string all;
  for (const auto& [name, content] : files) {
    all.append(name).append(content ? ':' + std::to_string(content->size()) : "/").append(1, '\n');
    if (!content) continue;
    for (const auto& [at, page] : data_in(*content)) all.append(std::to_string(at)).append(page);
  }
  return std::hash<std::string>()(all);
}

void lay_out(const Files& files, const fs::path& root) {
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) fs::remove_all(entry);
  for (const auto& [name, content] : files) {
    if (!content) {
      fs::create_directory(root / name);
      continue;
    }
    std::ofstream out(root / name);
    out.exceptions(std::ios::failbit | std::ios::badbit);
    for (const auto& [at, page] : data_in(*content)) out.seekp(static_cast<std::streamoff>(at)) << page;
    out.close();
    fs::resize_file(root / name, content->size());
  }
}

Disk::Disk(fs::path root) : root_(std::move(root)) {
  observe();
  sync_all();
}

void Disk::observe(bool renamed) {
  Names names;
  // Other threads run on, so only a pass that finds no new contents proves a consistent view.
  for (bool again = true; again;) {
    const Media::Time before = media_.now();
    std::map<std::uint64_t, Node> nodes = {{inode_of(root_), kRoot}};
    names.clear();
    list(root_, kRoot, names, nodes);
    nodes_ = std::move(nodes);
    again = media_.now() != before;
  }

  Names changed;
  for (const auto& [name, node] : names_) {
    if (!names.contains(name)) changed[name] = Media::kAbsent;
  }
  std::ranges::set_difference(names, names_, std::inserter(changed, changed.end()));
  names_ = std::move(names);
  if (renamed) return add_change(std::move(changed));
  for (const auto& one : changed) add_change({one});
}

void Disk::list(const fs::path& path, Node folder, Names& names, std::map<std::uint64_t, Node>& nodes) {
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::uint64_t inode = inode_of(entry);
    const Node node = nodes_.contains(inode) ? nodes_.at(inode) : media_.add_file();
    names[{folder, entry.path().filename()}] = nodes[inode] = node;
    entry.is_directory() ? list(entry, node, names, nodes) : observe_content(entry, node);
  }
}

void Disk::observe_content(const fs::path& path, Node file) {
  if (pages_.try_emplace(file).second) {
    std::map<std::string, Node> all;
    for (const auto& [node, pages] : pages_) all[std::to_string(node)] = node;
    media_.observe_names(all);
    media_.persist_names("");
  }
  const std::size_t size = fs::file_size(path);
  if (size == 0) return media_.observe(file, {}, 0, 0);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* const base = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (base == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path.string());
  madvise(base, size, MADV_RANDOM);  // Holes that were read ahead could pass for data.
  std::set<std::size_t>& pages = pages_.at(file);
  for (off_t at = 0; (at = lseek(descriptor, at, SEEK_DATA)) >= 0;) {
    for (const off_t end = lseek(descriptor, at, SEEK_HOLE); at < end;) {
      const std::size_t page = static_cast<std::size_t>(at) / kPageBytes * kPageBytes;
      pages.insert(page);
      at = static_cast<off_t>(page + kPageBytes);
    }
  }
  const std::span live(static_cast<const std::byte*>(base), size);
  media_.observe(file, live, 0, 0);  // Its size.
  for (const std::size_t at : pages) media_.observe(file, live, at, at + kPageBytes);
  munmap(base, size);
  close(descriptor);
}

void Disk::add_change(Names names) {
  std::set<Node> folders;
  for (const auto& [name, node] : names) folders.insert(name.first);
  changes_.push_back({std::move(names), std::move(folders)});
}

void Disk::sync(std::uint64_t inode, std::size_t begin, std::size_t end) {
  if (!nodes_.contains(inode)) return;
  const Node node = nodes_.at(inode);
  for (Change& change : changes_) change.unsynced_folders.erase(node);
  if (!pages_.contains(node)) return;
  media_.persist(node, begin, end, media_.now());
  media_.persist_size(node);
}

void Disk::sync_all() {
  for (const auto& [inode, node] : nodes_) sync(inode);
  for (Change& change : changes_) change.unsynced_folders.clear();  // Those of removed folders too.
}

void Disk::restore() {
  lay_out(cached(), root_);
  nodes_ = {{inode_of(root_), kRoot}};
  for (const auto& [path, node] : paths_of(names_)) nodes_[inode_of(root_ / path)] = node;
}

bool Disk::has_unsynced_names() const {
  return std::ranges::any_of(changes_, [](const Change& change) { return !change.unsynced_folders.empty(); });
}

std::vector<Files> Disk::after_power_loss(Random& random) const {
  std::set<std::size_t> unsynced;
  for (std::size_t number = 0; number < changes_.size(); ++number) {
    if (!changes_[number].unsynced_folders.empty()) unsynced.insert(number);
  }
  std::set<Names> choices;
  for (const std::set<std::size_t>& lost : subsets_of(unsynced)) choices.insert(names_after(lost));

  using Shape = Media::Loss::Shape;
  std::vector<Files> images;
  for (const Shape shape : {Shape::all_old, Shape::all_new, Shape::mixed}) {
    std::uint64_t fingerprint = 0;
    const Files contents = media_.after({shape, Media::kSectorBytes, false}, random, fingerprint);
    for (const Names& names : choices) images.push_back(files_of(names, contents));
  }
  return images;
}

/// From the last change back, since one that is kept brings the earlier ones of its names with it.
Disk::Names Disk::names_after(const std::set<std::size_t>& lost_changes) const {
  Names names;
  for (std::size_t number = changes_.size(); number-- > 0;) {
    const Names& changed = changes_[number].names;
    const bool needed = std::ranges::any_of(changed, [&](const auto& one) { return names.contains(one.first); });
    if (needed || !lost_changes.contains(number)) names.insert(changed.begin(), changed.end());
  }
  return names;
}

std::map<std::string, Disk::Node> Disk::paths_of(const Names& names) const {
  std::map<std::string, Node> paths;
  for (std::vector<std::pair<fs::path, Node>> folders = {{"", kRoot}}; !folders.empty();) {
    const auto [path, folder] = folders.back();
    folders.pop_back();
    for (const auto& [name, node] : names) {
      if (name.first != folder || node == Media::kAbsent) continue;
      paths[path / name.second] = node;
      if (!pages_.contains(node)) folders.emplace_back(path / name.second, node);
    }
  }
  return paths;
}

Files Disk::files_of(const Names& names, const Files& contents) const {
  Files files;
  for (const auto& [path, node] : paths_of(names)) {
    files[path] = pages_.contains(node) ? contents.at(std::to_string(node)) : std::nullopt;
  }
  return files;
}

}  // namespace pmtree::testing
