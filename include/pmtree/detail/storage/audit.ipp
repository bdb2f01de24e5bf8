#include "pmtree/detail/storage/audit.hpp"

#include <cstring>
#include <string>

#include "pmtree/detail/concurrency/shared_loop.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/storage/redo_log.hpp"
#include "pmtree/detail/storage/seals.hpp"
#include "pmtree/error.hpp"

namespace pmtree::detail {
namespace {

constexpr std::size_t kMostProblems = 100;

}  // namespace

Audit::Audit(Storage& storage)
    : storage_(storage), no_growth_(storage.heap().hold_growth()), claimed_(std::make_shared<Claims>()) {
  for (std::size_t number = 0; number < storage.pools().size(); ++number) verify_pool(number);
  storage.redo_log().audit(*this);
  try {
    storage.verify_tables();
    storage.health().require_writable();
  } catch (const Error& error) {
    problem(error);
  }
}

void Audit::verify_pool(std::size_t number) {
  const Pool& pool = storage_.pools()[number];
  claimed_->emplace_back(pool.bytes().size() / kLineBytes / 64 + 1);
  if (std::memcmp(&pool.bytes()[kArenaOffset], &pool.header(), sizeof(PoolHeader)) != 0) {
    problem(make_ref(number, kArenaOffset), "the pool's header is damaged");
  }
  if (!pool.header().is_plain() && pmdk_checksum(pool.bytes()) != pool.header().library_checksum) {
    problem(make_ref(number, 0), "libpmemobj's metadata is damaged");
  }
  pool.read_table_ahead();
  for (std::size_t index = 0; index < pool.table().size(); ++index) {
    const ChunkEntry& entry = pool.table()[index];
    if (entry.allocated_blocks() != 0 && !entry.sound())
      problem(pool.chunk_ref(index), "the chunk's table entry is damaged");
  }
}

std::size_t Audit::claim(Ref from, Ref ref, Layer layer, std::size_t least_bytes) {
  const std::size_t bytes = storage_.block_bytes(ref, layer);
  if (bytes == 0 || bytes < least_bytes) {
    problem(from, "a pointer leads to no block of the right kind");
    return 0;
  }
  const std::uint64_t line = offset_of(ref) / kLineBytes;
  if (((*claimed_)[pool_of(ref)][line / 64].fetch_or(bit(line % 64), std::memory_order_relaxed) & bit(line % 64)) !=
      0) {
    problem(from, "a pointer leads to a block that has another owner");
    return 0;
  }
  return bytes;
}

void Audit::problem(Ref where, std::string_view what) {
  add(storage_.pools().describe(where) + ": " + std::string(what));
}

void Audit::judge(Ref where, Checksum checksum, std::string_view what) {
  if (checksum == Checksum::wrong || (checksum == Checksum::absent && storage_.has_all_checksums()))
    problem(where, what);
}

void Audit::problem(const Error& error) { add(error.what()); }

void Audit::add(std::string text) {
  if (report_.problems.size() < kMostProblems) {
    report_.problems.push_back(std::move(text));
  } else if (report_.problems.size() == kMostProblems) {
    report_.problems.push_back(storage_.path().string() + ": further problems are not listed");
  }
}

void Audit::in_parallel(std::size_t count, FunctionRef<void(Audit&, std::size_t)> task) {
  std::vector<std::vector<std::string>> found(count);
  run_in_parallel(storage_.pools().pass_threads(), count, [&](std::size_t number) {
    Audit own(storage_, claimed_);
    task(own, number);
    found[number] = std::move(own.report_.problems);
  });
  for (std::vector<std::string>& problems : found) {
    for (std::string& text : problems) add(std::move(text));
  }
}

CheckReport Audit::run(FunctionRef<void()> walk) {
  const PoolSet& pools = storage_.pools();
  std::vector<Ref> damaged;
  const auto read_seals = [&] { damaged = pools.damaged_chunks(); };
  if (pools.pass_threads() == 1) {
    read_seals();  // First, since that reads the files in order.
    walk();
  } else {
    // The disk reads for the seals while the walk computes. That stays on this thread, which holds the caller's locks.
    run_in_parallel(2, 2, [&](std::size_t task) { task == 0 ? walk() : read_seals(); });
  }
  for (const Ref chunk : damaged) problem(chunk, kChunkHasChanged);
  if (counts_leaks_) count_leaks();
  return std::move(report_);
}

void Audit::count_leaks() {
  for (std::size_t number = 0; number < claimed_->size(); ++number) {
    const Pool& pool = storage_.pools()[number];
    const std::uint64_t leaked_before = report_.leaked_bytes;
    for (std::size_t index = 0; index < pool.table().size(); ++index) {
      const ChunkEntry& entry = pool.table()[index];
      const ChunkKind kind = ChunkKind::from_bits(entry.kind.load());
      if (!kind.sound() || entry.allocated_blocks() == 0) continue;
      const std::uint64_t first = pool.geometry().chunks_offset + index * kChunkBytes;
      for (std::size_t block = 0; block < kind.blocks(); ++block) {
        const std::uint64_t line = (first + block * kind.block_bytes) / kLineBytes;
        const bool claimed = ((*claimed_)[number][line / 64] & bit(line % 64)) != 0;
        if (entry.is_allocated(block) && !claimed) report_.leaked_bytes += kind.block_bytes;
      }
    }
    if (const std::uint64_t leaked = report_.leaked_bytes - leaked_before; leaked != 0) {
      report_.problems.push_back(pool.path().string() + ": " + std::to_string(leaked) + " bytes cannot be reached");
    }
  }
}

}  // namespace pmtree::detail
