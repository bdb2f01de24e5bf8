#include "pmtree/detail/storage/pool.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>

#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

template <std::size_t Size>
std::string read_name(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

template <class Field>
void require_fit(const std::string& name, const std::filesystem::path& place) {
  if (name.size() < sizeof(Field)) return;
  fail(Errc::too_large, place, "a type's name is longer than " + std::to_string(sizeof(Field) - 1) + " bytes",
       "shorten it");
}

/// An upgrade changes the checksum and the format, which a power loss can part. It then counts as not begun.
PoolHeader without_torn_upgrade(const PoolHeader& header) {
  const PoolHeader before = header.in_format(1);
  const bool torn = header.format == 1 ? header.checksum == header.in_format(kFormatVersion).checksum
                                       : header.format == kFormatVersion && header.checksum == before.checksum;
  return torn ? before : header;
}

/// A mapping signals where its file is short, so that is ruled out first.
PoolHeader prepare_for_mapping(File& file, File::Mode mode) {
  const PoolHeader header = read_pool_header(file);
  // A copied store's folder would otherwise share the pools in `numa_dirs` with its original.
  if (mode == File::Mode::update) file.lock();
  if (file.size() != header.file_bytes) {
    fail_corrupt(file.path(), "the file has " + std::to_string(file.size()) + " bytes instead of " +
                                  std::to_string(header.file_bytes));
  }
  return header;
}

}  // namespace

PoolHeader read_pool_header(const File& file) {
  PoolHeader header = {};
  if (file.read(kArenaOffset, std::as_writable_bytes(std::span(&header, 1))) != sizeof header) {
    fail_corrupt(file.path(), "the file is cut short");
  }
  if (header.checksum != header.expected_checksum()) header = without_torn_upgrade(header);
  if (header.magic != PoolHeader::kMagic || header.checksum != header.expected_checksum()) {
    fail_corrupt(file.path(), "the pool's header is damaged");
  }
  if (header.format > kFormatVersion) {
    fail(Errc::unsupported, file.path(), "the pool has format " + std::to_string(header.format), "use a newer pmtree");
  }
  if (header.file_bytes < kMinPoolBytes || header.file_bytes > kMaxPoolBytes || header.number >= kMaxPools) {
    fail_corrupt(file.path(), "the pool's header makes no sense");
  }
  return header;
}

Schema schema_of(const PoolHeader& header) {
  return {read_name(header.kind), read_name(header.key_type), read_name(header.value_type), header.key_bytes,
          header.value_bytes};
}

void require_short_names(const Schema& schema, const std::filesystem::path& place) {
  require_fit<decltype(PoolHeader::kind)>(schema.kind, place);
  require_fit<decltype(PoolHeader::key_type)>(schema.key_type, place);
  require_fit<decltype(PoolHeader::value_type)>(schema.value_type, place);
}

bool may_have_holes(const File& file, bool dax, const Environment& environment) noexcept {
  return !dax && !environment.assume_dax && (environment.sparse_on_tmpfs || !file.on_tmpfs());
}

bool pool_has_been_used(const Place& place) {
  File file(place, File::Mode::update);
  const PoolHeader header = prepare_for_mapping(file, File::Mode::update);
  const Geometry geometry(header.number, header.file_bytes);
  std::vector<ChunkEntry> table(geometry.chunk_count);
  file.read(geometry.table_offset, std::as_writable_bytes(std::span(table)));
  return std::ranges::any_of(table, [](const ChunkEntry& entry) { return entry.kind.load() != 0; });
}

Pool::Pool(const Place& place, File::Mode mode, const Environment& environment, std::optional<unsigned> device_node)
    : probe_(environment.probe),
      file_(place, mode),
      header_(prepare_for_mapping(file_, mode)),
      geometry_(header_.number, header_.file_bytes),
      dax_(file_.is_dax()),
      sparse_(may_have_holes(file_, dax_, environment)),
      mapping_(file_, header_.file_bytes,
               mode == File::Mode::read ? Mapping::Mode::read
               : dax_                   ? Mapping::Mode::dax
                                        : Mapping::Mode::shared),
      numa_node_(device_node.value_or(header_.numa_node % environment.topology->node_count())),
      standings_(geometry_.chunk_count),
      unvouched_(geometry_.chunk_count),
      search_nodes_used_(sparse_ ? geometry_.chunk_count : 0),
      backed_(sparse_ ? geometry_.chunk_count : 0) {
  const bool writes = mode == File::Mode::update;
  if (writes && sparse_) {
    file_.unshare_blocks();
    back(geometry_.metadata());
  } else if (writes) {
    file_.own_all_blocks();
  }
  dax_ = dax_ || environment.assume_dax;
  advise_random();
  if (header_.number == 0) read_ahead({kRootOffset, geometry_.table_offset});  // Every open reads the whole root.
  if (!header_.is_plain() && !has_pmdk_signature(bytes())) fail_corrupt(path(), "libpmemobj's header is damaged");
  if (probe_ != nullptr) probe_->mapped(path(), bytes());
}

Pool::~Pool() {
  if (probe_ != nullptr) probe_->unmapping(bytes());
  if (heir_ != nullptr) heir_->inherit(header_.number, mapping_);
  if (!distrust_cache_) return;
  madvise(bytes().data(), bytes().size(), MADV_DONTNEED);
  file_.drop_cached_pages();
}

/// Read-ahead builds large folios, and then a sync writes megabytes for each changed line.
void Pool::advise_random() const noexcept {
  if (!dax_ && !on_tmpfs()) madvise(bytes().data(), bytes().size(), MADV_RANDOM);
}

void Pool::overlay() {
  if (is_overlaid_) return;
  mapping_.remap(file_, Mapping::Mode::overlay);
  is_overlaid_ = true;
  advise_random();
}

void Pool::refresh() {
  if (is_overlaid_) {
    mapping_.remap(file_, Mapping::Mode::read);
    is_overlaid_ = false;
    advise_random();
  }
  header_ = read_pool_header(file_);  // It may have been upgraded.
  for (std::atomic<Standing>& standing : standings_) standing = Standing::unknown;
  for (std::atomic<bool>& unvouched : unvouched_) unvouched = false;
  crashed_regions_ = 0;
}

void Pool::back(ByteRange range) {
  file_.fill_holes(range);
  const ByteRange reach = mapping_.evict_folios_over_holes(file_, range);
  if (reach.size() != range.size()) file_.fill_holes(reach);
}

void Pool::back(std::size_t first, std::size_t count) {
  const std::lock_guard guard(backing_);
  if (count == 1 && is_backed(first)) return;  // By another thread, which may be storing into it already.
  back(geometry_.chunks(first, count));
  for (std::size_t index = first; index < first + count; ++index) backed_[index].store(true);
}

void Pool::punch(std::size_t first, std::size_t count) noexcept {
  for (std::size_t index = first; index < first + count; ++index) backed_[index].store(false);
  file_.punch(geometry_.chunks(first, count));
  mapping_.evict_folios_over_holes(file_, geometry_.chunks(first, count));  // The kernel does not always split them.
}

void Pool::release() noexcept {
  for (std::atomic<bool>& backed : backed_) backed.store(false);
  // A check still reads the table, and the close writes its seal.
  const std::uint64_t first = sparse_ ? round_up(geometry_.table_offset, kPageBytes) : geometry_.chunks_offset;
  file_.punch({first, geometry_.chunks(0, geometry_.chunk_count).end});
}

void Pool::take_back() {
  try {
    sparse_ ? back(geometry_.metadata()) : file_.own_all_blocks();
  } catch (const Error&) {
    release();
    throw;
  }
}

void Pool::clear_table() noexcept {
  table_seal().store(0);
  for (ChunkEntry& entry : table()) entry.kind.store(0);
}

std::span<const std::byte> Pool::upgrade_header() noexcept {
  header_ = header_.in_format(kFormatVersion);
  const std::span<std::byte> changed = bytes().subspan(kArenaOffset + offsetof(PoolHeader, checksum), 16);
  std::memcpy(changed.data(), reinterpret_cast<const std::byte*>(&header_) + offsetof(PoolHeader, checksum),
              changed.size());
  return changed;
}

void Pool::read_ahead(ByteRange range) const noexcept {
  if (!sparse_) return;
  // The kernel reads no more for one call than the device's own limit, which may be as low as a chunk.
  const std::uint64_t end = std::min(range.end, header_.file_bytes);
  for (std::uint64_t at = range.begin / kPageBytes * kPageBytes; at < end; at += kChunkBytes) {
    posix_fadvise(file_.descriptor(), static_cast<off_t>(at),
                  static_cast<off_t>(std::min<std::uint64_t>(end - at, kChunkBytes)), POSIX_FADV_WILLNEED);
  }
}

void Pool::each_used_part(ByteRange range, FunctionRef<void(ByteRange)> visit) const noexcept {
  if (!sparse_) return;
  for (std::size_t index = chunk_at(std::max(range.begin, geometry_.chunks_offset)); index < geometry_.chunk_count;
       ++index) {
    const ByteRange chunk = geometry_.chunks(index, 1);
    if (chunk.begin >= range.end) break;
    if (table()[index].allocated_blocks() != 0)
      visit({std::max(chunk.begin, range.begin), std::min(chunk.end, range.end)});
  }
}

void Pool::read_table_around(std::uint64_t offset) const noexcept {
  // In chunks, either way. The first is as much as a scan asks for at once, so that its entries come in time.
  constexpr std::size_t kNear = 128;
  constexpr std::size_t kFar = 8 * kNear;
  if (!sparse_) return;
  const std::size_t middle = std::min(chunk_at(std::max(offset, geometry_.chunks_offset)), geometry_.chunk_count - 1);
  const auto entries_within = [&](std::size_t reach) {
    return geometry_.entries(middle - std::min(middle, reach), std::min(middle + reach, geometry_.chunk_count));
  };
  if (!is_cached(entries_within(kNear))) read_ahead(entries_within(kFar));
}

void Pool::read_used_ahead(ByteRange range) const noexcept {
  read_table_around(range.begin);
  each_used_part(range, [&](ByteRange part) { read_ahead(part); });
}

void Pool::map_used_ahead(ByteRange range) const noexcept {
  each_used_part(range, [&](ByteRange part) { static_cast<void>(map_ahead(part)); });
}

void Pool::note_search_node(std::uint64_t offset) const noexcept {
  constexpr std::uint8_t kFew = 4;
  const std::size_t index = chunk_at(offset);
  if (index >= search_nodes_used_.size() || search_nodes_used_[index].load(std::memory_order_relaxed) >= kFew) return;
  if (++search_nodes_used_[index] == kFew) read_ahead(geometry_.chunks(index, 1));
}

void Pool::sync() { file_.sync(bytes()); }

void Pool::sync(std::span<std::byte> pages) {
  if (probe_ != nullptr) probe_->syncing(pages);
  file_.permit(FileOp::sync, "sync it");
  if (msync(pages.data(), pages.size(), MS_SYNC) != 0) fail_system(errno, path(), "sync it");
  if (probe_ != nullptr) probe_->synced(pages);
}

}  // namespace pmtree::detail
