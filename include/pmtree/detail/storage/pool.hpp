// On a disk a pool is sparse: only its metadata, and the chunks that are in use or about to be, have blocks. A store
// through a mapping into a hole signals if the disk is full, so a chunk is *backed*, once in each run, before anything
// is stored in it. That also covers a copy that has gained holes, and an allocation that a power loss took back.
//
// On tmpfs even reading a hole can signal, and on DAX libpmemobj allows none. There a pool has all its blocks.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "pmtree/detail/platform/function_ref.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "pmtree/detail/storage/holds.hpp"
#include "pmtree/detail/storage/schema.hpp"
#include "pmtree/detail/system/mapping.hpp"
#include "pmtree/detail/system/pmdk.hpp"

namespace pmtree::detail {

/// Reads a pool's header and verifies it, or throws `corrupt` or `unsupported`.
[[nodiscard]] PoolHeader read_pool_header(const File& file);
[[nodiscard]] Schema schema_of(const PoolHeader& header);
/// Throws `too_large` if a header could not hold the names of these types.
void require_short_names(const Schema& schema, const std::filesystem::path& place);

[[nodiscard]] bool may_have_holes(const File& file, bool dax, const Environment& environment) noexcept;
/// Whether any chunk of a pool that is not open has been used. Throws `locked` if it is open after all.
[[nodiscard]] bool pool_has_been_used(const Place& place);

/// One open pool file.
class Pool {
 public:
  /// One that is opened to `read` takes no lock, and may have a writer in another process.
  Pool(const Place& place, File::Mode mode, const Environment& environment, std::optional<unsigned> device_node);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return file_.path(); }
  [[nodiscard]] const PoolHeader& header() const noexcept { return header_; }
  [[nodiscard]] const Geometry& geometry() const noexcept { return geometry_; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return mapping_.bytes(); }
  [[nodiscard]] Access access() const { return Access::of(file_); }
  [[nodiscard]] bool is_dax() const noexcept { return dax_; }
  /// Its device's, or where that is unknown the one that it was made for.
  [[nodiscard]] unsigned numa_node() const noexcept { return numa_node_; }
  [[nodiscard]] bool on_tmpfs() const noexcept { return file_.on_tmpfs(); }

  [[nodiscard]] bool is_sparse() const noexcept { return sparse_; }
  [[nodiscard]] const File& file() const noexcept { return file_; }

  [[nodiscard]] Word& table_seal() const noexcept { return *at<Word>(geometry_.table_seal_offset); }
  [[nodiscard]] std::span<ChunkEntry> table() const noexcept {
    return {at<ChunkEntry>(geometry_.table_offset), geometry_.chunk_count};
  }
  [[nodiscard]] std::span<std::byte> chunk(std::size_t index) const noexcept {
    return bytes().subspan(geometry_.chunks_offset + index * kChunkBytes, kChunkBytes);
  }
  /// The chunk that an offset lies in; at least `chunk_count` if it lies in none.
  [[nodiscard]] std::size_t chunk_at(std::uint64_t offset) const noexcept {
    return (offset - geometry_.chunks_offset) / kChunkBytes;
  }

  [[nodiscard]] Ref chunk_ref(std::size_t index) const noexcept {
    return make_ref(header_.number, geometry_.chunks(index, 1).begin);
  }

  /// What this run knows of a chunk and its seal.
  enum class Standing : std::uint8_t { unknown, intact, damaged, touched };
  [[nodiscard]] Standing standing(std::size_t index) const noexcept { return standings_[index].load(); }
  /// Whether it has a seal that this run has yet to verify.
  [[nodiscard]] bool awaits_hashing(std::size_t index) const noexcept {
    return standing(index) == Standing::unknown && !touched_before_crash(index);
  }
  /// Keeps what hashing the chunk has shown, unless it has been touched.
  void note_hashed(std::size_t index, bool matches) noexcept {
    Standing before = Standing::unknown;
    standings_[index].compare_exchange_strong(before, matches ? Standing::intact : Standing::damaged);
  }
  /// Whether no seal vouches for the blocks that it had at the open.
  [[nodiscard]] bool is_unvouched(std::size_t index) const noexcept {
    return unvouched_[index].load() || touched_before_crash(index);
  }
  void note_unvouched(std::size_t index) const noexcept { unvouched_[index].store(true); }
  /// Whether all that it holds has passed a seal or was written in this run.
  [[nodiscard]] bool is_known_intact(std::size_t index) const noexcept {
    return (standing(index) == Standing::intact || standing(index) == Standing::touched) && !is_unvouched(index);
  }
  /// Notes that a chunk, or its entry, may no longer match its seal.
  void touch(std::size_t index) noexcept { standings_[index].store(Standing::touched); }
  void touch_chunk_at(std::uint64_t offset) noexcept {
    if (chunk_at(offset) < geometry_.chunk_count) touch(chunk_at(offset));
  }
  /// The same for the regions that a run which crashed may have changed. No other thread can see the pool yet.
  void touch_regions(std::uint64_t regions) noexcept { crashed_regions_ = regions; }
  [[nodiscard]] bool touched_before_crash(std::size_t index) const noexcept {
    return (crashed_regions_ & bit(geometry_.region_of(index))) != 0;
  }
  [[nodiscard]] bool touched(std::size_t index) const noexcept {
    return standing(index) == Standing::touched || touched_before_crash(index);
  }

  [[nodiscard]] bool is_backed(std::size_t index) const noexcept { return !sparse_ || backed_[index].load(); }
  /// Makes these chunks safe to store into, or throws `no_space`.
  void back(std::size_t first, std::size_t count);
  /// Gives the blocks of free chunks back to the file system, as far as it allows. The pool is sparse.
  void punch(std::size_t first, std::size_t count) noexcept;
  /// The same for all that can be spared of any pool that has left the store. `take_back` must precede its return.
  void release() noexcept;
  void take_back();
  /// Makes the table of a pool that holds nothing that of a new one. The caller syncs.
  void clear_table() noexcept;

  /// Puts the current format in the header, and returns the bytes for the caller to persist.
  [[nodiscard]] std::span<const std::byte> upgrade_header() noexcept;

  /// Writes by a system call, into chunks that are backed.
  void write(std::uint64_t offset, std::span<iovec> parts, const FileSizeLimit& limit) {
    file_.write(offset, parts, limit);
  }
  [[nodiscard]] bool is_cached(ByteRange range) const noexcept { return mapping_.is_cached(range); }
  void poison(ByteRange range) const noexcept { mapping_.poison(range); }
  /// On a disk, starts reading whichever of these pages are not cached. The range may run past the file's end.
  void read_ahead(ByteRange range) const noexcept;
  /// The same for those parts that lie in chunks that are in use.
  void read_used_ahead(ByteRange range) const noexcept;
  /// The same for the chunk table, which the caller is about to read whole.
  void read_table_ahead() const noexcept { read_ahead(geometry_.entries(0, geometry_.chunk_count)); }
  /// Waits for pages and maps them. Returns false if reading them would signal.
  [[nodiscard]] bool map_ahead(ByteRange range) const noexcept { return mapping_.populate(range); }
  /// The same for the used parts. Holes are left alone: a writer cannot evict what another process has mapped.
  void map_used_ahead(ByteRange range) const noexcept;
  /// A search node there is about to be used for the first time. After a few, its chunk is read whole: lookups are then
  /// likely to need the rest too, and would wait for each page.
  void note_search_node(std::uint64_t offset) const noexcept;
  /// For pages that the last run may have failed to write: those may fail to be read. Throws `io` if they do.
  void require_readable(ByteRange range) const { mapping_.require_readable(file_, range); }

  // For a pool that was opened to read.
  /// Lets it be changed in memory alone.
  void overlay();
  /// Forgets those changes, and all that it has learnt of the file.
  void refresh();

  /// As `File::publish`.
  void publish(const Place& temporary, const Place& place) { file_.publish(temporary, place); }

  /// Syncs the whole file, or only some of its pages.
  void sync();
  void sync_for_reading() const { file_.sync_for_reading(); }
  void sync(std::span<std::byte> pages);

  /// These get the values that are still handed out when the pool is closed.
  void bequeath_to(Holds& holds) noexcept { heir_ = &holds; }

  /// A sync has failed: see `File::drop_cached_pages`.
  void distrust_cache() noexcept { distrust_cache_ = true; }

 private:
  /// A cold page of the table would otherwise be read alone, and wait behind all that has been asked for.
  void read_table_around(std::uint64_t offset) const noexcept;
  void each_used_part(ByteRange range, FunctionRef<void(ByteRange)> visit) const noexcept;
  template <class T>
  [[nodiscard]] T* at(std::uint64_t offset) const noexcept {
    return reinterpret_cast<T*>(&bytes()[offset]);
  }

  void back(ByteRange range);
  void advise_random() const noexcept;

  Probe* probe_;
  Holds* heir_ = nullptr;
  File file_;
  PoolHeader header_;
  Geometry geometry_;
  bool dax_;
  bool sparse_;
  Mapping mapping_;
  unsigned numa_node_;
  std::vector<std::atomic<Standing>> standings_;
  mutable std::vector<std::atomic<bool>> unvouched_;
  mutable std::vector<std::atomic<std::uint8_t>> search_nodes_used_;  // By chunk, up to a few.
  std::mutex backing_;  // Where the C library emulates allocation it writes, which must not race with a store.
  std::vector<std::atomic<bool>> backed_;
  std::uint64_t crashed_regions_ = 0;
  bool is_overlaid_ = false;
  bool distrust_cache_ = false;
};

}  // namespace pmtree::detail
