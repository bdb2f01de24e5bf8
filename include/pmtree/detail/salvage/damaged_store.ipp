#include "pmtree/detail/salvage/damaged_store.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "pmtree/detail/storage/boot.hpp"
#include "pmtree/detail/storage/directory.hpp"
#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/detail/system/failure.hpp"

namespace pmtree::detail {
namespace {

namespace fs = std::filesystem;

Folder lock_folder(const fs::path& dir) {
  if (std::error_code error; !path_exists(dir) || !fs::is_directory(dir, error)) fail_no_store(dir);
  Folder folder(dir, nullptr);
  folder.lock();
  return folder;
}

struct PoolFile {
  File file;
  std::size_t number;
  std::optional<PoolHeader> header;
};

/// A file whose inode is damaged counts as missing.
bool is_file(const Folder& folder, const std::string& name) {
  try {
    const std::optional<struct stat> status = folder.status_of(name);
    return status && S_ISREG(status->st_mode);
  } catch (const Error&) {
    return false;
  }
}

/// By number.
std::vector<PoolFile> pool_files_in(const Folder& folder) {
  std::multimap<std::size_t, std::string> names;
  for (std::string& name : folder.names()) {
    const std::optional<std::size_t> number = pool_number_in(name);
    if (number && is_file(folder, name)) names.emplace(*number, std::move(name));
  }

  std::vector<PoolFile> files;
  for (const auto& [number, name] : names) {
    files.push_back({File({&folder, name}, File::Mode::read), number, {}});
    try {
      files.back().header = read_pool_header(files.back().file);
    } catch (const Error& damage) {
      if (damage.code() == Errc::unsupported) throw;
    }
  }
  return files;
}

/// What a step does to one word.
struct Effect {
  Ref word;
  std::uint64_t mask;
  std::uint64_t bits;
  bool shows_commit;
};

}  // namespace

DamagedStore::DamagedStore(const fs::path& dir, const SalvageOptions& options, SalvageReport& report)
    : report_(report), folder_(lock_folder(dir)) {
  find_pools(options);
  judge_root(options);
  for (auto& [number, pool] : pools_) read_table(number, pool);
}

void DamagedStore::find_pools(const SalvageOptions& options) {
  std::vector<PoolFile> files = pool_files_in(folder_);
  if (files.empty() && !folder_.holds(kMarkerName)) fail_no_store(path());
  const auto first = std::find_if(files.begin(), files.end(), [](const PoolFile& pool) { return pool.header; });
  if (first != files.end()) {
    store_id_ = first->header->store_id;
    built_in_schema_ = schema_of(*first->header);
  } else if (!files.empty()) {
    built_in_schema_ = options.schema.value_or(Schema::none());
  } else {
    fail_types_unknown();
  }
  for (const fs::path& dir : options.numa_dirs) {
    if (!store_id_ || !path_exists(dir)) continue;
    for (PoolFile& pool : pool_files_in(Folder(dir, nullptr))) {
      if (pool.file.path().filename() == shared_file_name(*store_id_, pool.number)) files.push_back(std::move(pool));
    }
  }

  for (PoolFile& pool : files) {
    const std::string name = pool.file.path();
    const std::uint64_t size = pool.file.size();
    if (!pool.header) {
      report_.problems.push_back({name + ": the pool's header is damaged or cut off"});
      adopt(std::move(pool.file), pool.number, std::clamp(size, kMinPoolBytes, kMaxPoolBytes));
    } else if (pool.header->store_id != store_id_) {
      report_.problems.push_back({name + ": the file belongs to another store, and was left out"});
    } else {
      if (size < pool.header->file_bytes) {
        report_.problems.push_back({name + ": the file is cut short at " + std::to_string(size) + " bytes"});
      }
      adopt(std::move(pool.file), pool.header->number, pool.header->file_bytes);
    }
  }
}

void DamagedStore::fail_types_unknown() const {
  fail(Errc::corrupt, path() / pool_file_name(0), "no pool's header is left, so the store's types are unknown",
       "restore a backup, or name the types");
}

void DamagedStore::adopt(File file, std::size_t number, std::uint64_t file_bytes) {
  if (!pools_.contains(number)) pools_.emplace(number, Remains{std::move(file), Geometry(number, file_bytes)});
}

Loss DamagedStore::find_loss(const Superblock& super, const SalvageOptions& options) const try {
  const Environment& environment = options.environment;
  const Topology& topology = environment.topology != nullptr ? *environment.topology : Topology::system();
  std::vector<PmemDevice> devices;
  if (topology.maps_pmem(pools_.at(0).file)) {
    for (const auto& [number, pool] : pools_) {
      if (const Loss loss = loss_of(super, pool.file, topology); loss != Loss::none) return loss;
    }
    const auto ask = [&](const Folder& folder) {
      if (const std::optional<PmemDevice> device = topology.pmem_under(folder)) devices.push_back(*device);
    };
    ask(folder_);
    for (const fs::path& dir : options.numa_dirs) {
      if (path_exists(dir)) ask(Folder(dir, nullptr));
    }
  }
  return loss_of(super, shutdowns_of(devices), environment);
} catch (const Error&) {
  return closed_ ? Loss::none : Loss::unknown;  // A module that does not tell must not keep the records in.
}

void DamagedStore::judge_root(const SalvageOptions& options) {
  const auto root = std::make_unique<Root>();
  read(kRootOffset, std::as_writable_bytes(std::span(root.get(), 1)));
  const Superblock& super = root->super;
  std::size_t count = pools_.rbegin()->first + 1;
  if (super.sound()) {
    const std::uint64_t state = super.state.load();
    count = std::max<std::size_t>(count, without_check_bits(super.pool_count.load()));
    closed_ = (state & Superblock::kClosed) != 0;
    // Which of the broken seals were the run's own doing is lost, so then all are doubted.
    may_be_sealed_ = closed_ || super.damaged.load() != 0;
    if (may_be_sealed_ && !closed_) problem(0, "damage was found in the store, which was then not closed");
    const Loss loss = find_loss(super, options);
    lost_power_ = loss != Loss::none;
    if (lost_power_) {
      const std::string across = loss == Loss::unsafe_shutdown ? "an unsafe shutdown"
                                 : loss == Loss::unknown       ? "what may have been an unsafe shutdown"
                                                               : "a reboot or a failed sync";
      problem(0, "the store was open across " + across + ": any record may be old, and erased ones back");
    }
    if (closed_ && !root_matches_seal(*root)) problem(0, "the root is damaged");
  } else if (pools_.contains(0)) {
    problem(0, "the superblock is damaged");
  }
  for (std::size_t number = 0; number < count; ++number) {
    if (!pools_.contains(number)) problem(make_ref(number, 0), "the file is missing");
  }
  if (closed_) return;
  for (const RedoLane& lane : root->lanes) redo(lane);
  Ref place = kRootOffset + offsetof(Root, lane_groups);
  for (const LaneLink& link : root->lane_groups) {
    const bool is_sound = link.guard(place) == Checksum::right;
    if (!is_sound && link.raw.load() != 0) problem(place, "the link to a log is damaged");
    for (std::size_t lane = 0; is_sound && lane < kLanes; ++lane)
      redo(read<RedoLane>(link.load() + lane * sizeof(RedoLane)));
    place += sizeof link;
  }
}

void DamagedStore::redo(const RedoLane& lane) {
  std::uint64_t words = 0;
  for (const auto& [number, pool] : pools_) words += pool.geometry.chunk_count * kChunkBytes / 8;
  const auto steps = whole_steps(lane, words, [&](Ref ref, std::span<std::byte> bytes) {
    read(ref, bytes);
    return true;
  });
  if (!steps) return;

  std::vector<Effect> effects;
  for_each_step(*steps, [&](Step step, Ref ref, std::uint64_t operand) {
    if (!pools_.contains(pool_of(ref))) return true;
    if (step == Step::set) {
      effects.push_back({ref, UINT64_MAX, operand, true});
    } else if (const Ref entry = entry_of(ref); entry != 0) {
      const bool allocates = step == Step::allocate;
      const ChunkKind kind = ChunkKind::from_bits(allocates ? operand : read<std::uint64_t>(entry));
      if (!kind.sound()) return true;
      const std::size_t block = ref % kChunkBytes / kind.block_bytes;
      const Ref word = entry + offsetof(ChunkEntry, allocated) + block / 64 * 8;
      effects.push_back({entry, UINT64_MAX, kind.bits(), false});
      effects.push_back({word, bit(block % 64), allocates ? bit(block % 64) : 0, true});
    }
    return true;
  });
  const auto committed = [&](const Effect& effect) {
    return effect.shows_commit && (read<std::uint64_t>(effect.word) & effect.mask) == effect.bits;
  };
  if (std::none_of(effects.begin(), effects.end(), committed)) return;
  for (const Effect& effect : effects) {
    const std::uint64_t value = (read<std::uint64_t>(effect.word) & ~effect.mask) | effect.bits;
    redone_[effect.word] = value;
  }
}

void DamagedStore::read_table(std::size_t number, Remains& pool) {
  pool.table.resize(pool.geometry.chunk_count);
  read(make_ref(number, pool.geometry.table_offset), std::as_writable_bytes(std::span(pool.table)));
  const auto seal = read<std::uint64_t>(make_ref(number, pool.geometry.table_seal_offset));
  const auto unsound = [](const ChunkEntry& entry) { return !entry.sound(); };
  if (closed_ ? seal != table_checksum(pool.table, number)
              : std::any_of(pool.table.begin(), pool.table.end(), unsound)) {
    problem(make_ref(number, 0), "the chunk table is damaged");
  }
}

void DamagedStore::read(Ref ref, std::span<std::byte> bytes) {
  std::fill(bytes.begin(), bytes.end(), std::byte{});
  if (!pools_.contains(pool_of(ref))) return;
  read_file(pool_of(ref), offset_of(ref), bytes);
  for (auto word = redone_.lower_bound(ref); word != redone_.end() && word->first - ref < bytes.size(); ++word) {
    const std::size_t at = word->first - ref;
    std::memcpy(&bytes[at], &word->second, std::min(sizeof(Word), bytes.size() - at));
  }
}

void DamagedStore::read_file(std::size_t number, std::uint64_t offset, std::span<std::byte> bytes) {
  Remains& pool = pools_.at(number);
  try {
    pool.file.read(offset, bytes);
  } catch (const Error&) {
    if (!std::exchange(pool.unreadable, true)) problem(make_ref(number, 0), "the device cannot read parts of the file");
    // A bad sector costs only its own page.
    const std::size_t first_page = kPageBytes - offset % kPageBytes;
    if (bytes.size() <= first_page) return;
    for (std::size_t at = 0, step = first_page; at < bytes.size(); at += std::exchange(step, kPageBytes)) {
      read_file(number, offset + at, bytes.subspan(at, std::min(step, bytes.size() - at)));
    }
  }
}

std::size_t DamagedStore::room_at(Ref ref) noexcept {
  const bool possible = ref % kLineBytes == 0 && pool_of(ref) < kMaxPools && offset_of(ref) > kArenaOffset &&
                        offset_of(ref) < kMaxPoolBytes;
  return possible ? kChunkBytes - ref % kChunkBytes : 0;
}

Ref DamagedStore::entry_of(Ref ref) const noexcept {
  const auto pool = pools_.find(pool_of(ref));
  if (pool == pools_.end()) return 0;
  const Geometry& geometry = pool->second.geometry;
  const std::uint64_t index = (offset_of(ref) - geometry.chunks_offset) / kChunkBytes;
  return index < geometry.chunk_count ? make_ref(pool->first, geometry.table_offset + index * sizeof(ChunkEntry)) : 0;
}

std::vector<Block> DamagedStore::blocks(Layer layer) const {
  std::vector<Block> found;
  for (const auto& [number, pool] : pools_) {
    Ref chunk = make_ref(number, pool.geometry.chunks_offset);
    for (const ChunkEntry& entry : pool.table) {
      const ChunkKind kind = ChunkKind::from_bits(entry.kind.load());
      for (std::size_t block = 0; kind.sound() && kind.layer == layer && block < kind.blocks(); ++block) {
        if (entry.is_allocated(block)) found.push_back({chunk + block * kind.block_bytes, kind});
      }
      chunk += kChunkBytes;
    }
  }
  return found;
}

bool DamagedStore::is_doubtful(Ref ref) {
  if (!may_be_sealed_) return false;
  const auto [known, is_new] = doubtful_.try_emplace(ref - ref % kChunkBytes, true);
  if (const Ref entry = entry_of(ref); is_new && entry != 0) {
    std::vector<std::byte> chunk(kChunkBytes);
    read(known->first, chunk);
    known->second = read_seal(read<ChunkEntry>(entry), chunk) == Seal::broken;
  }
  return known->second;
}

std::string DamagedStore::file_of(Ref ref) const {
  const auto pool = pools_.find(pool_of(ref));
  return pool != pools_.end() ? pool->second.file.path() : path() / pool_file_name(pool_of(ref));
}

void DamagedStore::problem(Ref where, std::string_view what) {
  const std::string offset = offset_of(where) != 0 ? ": at offset " + std::to_string(offset_of(where)) : "";
  report_.problems.push_back({file_of(where) + offset + ": " + std::string(what)});
}

}  // namespace pmtree::detail
