#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "pmtree.h"
#include "pmtree/index.hpp"

using StringIndex = pmtree::Index<std::string, std::string>;

struct pmtree_index {
  StringIndex index;
};
struct pmtree_cursor {
  StringIndex::Cursor cursor;
};
struct pmtree_batch {
  StringIndex::Batch batch;
};

namespace {

using pmtree::Durability;
using pmtree::Errc;
using pmtree::Error;

static_assert(PMTREE_ERROR_NOT_FOUND == static_cast<int>(Errc::not_found));
static_assert(PMTREE_ERROR_CLOSED == static_cast<int>(Errc::closed));
static_assert(PMTREE_DURABILITY_AUTOMATIC == static_cast<int>(Durability::automatic));
static_assert(PMTREE_DURABILITY_PROCESS == static_cast<int>(Durability::process));
static_assert(std::has_unique_object_representations_v<pmtree_options>, "a later field must not land in padding");

// Of fixed size, so that reporting a failure cannot itself fail.
thread_local std::array<char, 2048> last_error{};

pmtree_status fail(pmtree_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

/// Runs the body of an entry point, which returns a status or nothing, and turns any exception into a status.
template <class Body>
pmtree_status guarded(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return PMTREE_OK;
    } else {
      return body();
    }
  } catch (const Error& error) {
    // The later codes have no status, since no C function can lead to them.
    return fail(error.code() <= Errc::closed ? static_cast<pmtree_status>(error.code()) : PMTREE_ERROR_UNEXPECTED,
                error.what());
  } catch (const std::bad_alloc&) {
    return fail(PMTREE_ERROR_NO_MEMORY, "pmtree: out of memory");
  } catch (const std::exception& error) {
    return fail(PMTREE_ERROR_UNEXPECTED, error.what());
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is exiting or cancelled, and glibc aborts if that is stopped.
#endif
  } catch (...) {
    return fail(PMTREE_ERROR_UNEXPECTED, "pmtree: an exception of unknown type");
  }
}

[[noreturn]] void refuse(const std::string& cause) { throw Error(Errc::invalid_argument, "pmtree: " + cause); }

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string("`") + name + "` is null");
  return pointer;
}

StringIndex& unwrap(pmtree_index* index) { return required(index, "index")->index; }
const StringIndex& unwrap(const pmtree_index* index) { return required(index, "index")->index; }

std::string_view view(pmtree_bytes bytes) {
  if (bytes.size == 0) return "";
  return {static_cast<const char*>(required(bytes.data, "data")), bytes.size};
}

pmtree_bytes bytes_of(std::string_view text) { return {text.data(), text.size()}; }

pmtree_status ok_or(pmtree_status otherwise, bool done) { return done ? PMTREE_OK : otherwise; }

template <class Struct>
void check_struct_size(const Struct& given) {
  if (given.struct_size < sizeof(Struct)) refuse("`struct_size` is too small; set it to the size of the struct");
}

pmtree::Options convert(const pmtree_options& given) {
  check_struct_size(given);
  const std::span all(reinterpret_cast<const char*>(&given), given.struct_size);
  if (std::ranges::any_of(all.subspan(sizeof given), [](char byte) { return byte != 0; })) {
    throw Error(Errc::unsupported, "pmtree: an option is set that this version does not know; use a newer library");
  }
  if (given.durability > PMTREE_DURABILITY_PROCESS) refuse("`durability` is not a pmtree_durability");
  if (given.write_buffer > PMTREE_WRITE_BUFFER_OFF) refuse("`write_buffer` is not a pmtree_write_buffer");

  pmtree::Options options;
  options.durability = static_cast<Durability>(given.durability);
  options.emulate_pmem = given.emulate_pmem != 0;
  options.create_if_missing = given.must_exist == 0;
  options.max_bytes = given.max_bytes;
  if (given.write_buffer_bytes != 0) options.write_buffer_bytes = given.write_buffer_bytes;
  if (given.sync_interval_ms != 0) {
    options.sync_interval = std::chrono::milliseconds(std::min<std::uint64_t>(given.sync_interval_ms, INT64_MAX));
  }
  if (given.write_buffer != PMTREE_WRITE_BUFFER_AUTOMATIC) {
    options.write_buffer = given.write_buffer == PMTREE_WRITE_BUFFER_ON;
  }
  for (std::size_t node = 0; node < given.numa_dir_count; ++node) {
    options.numa_dirs.emplace_back(required(required(given.numa_dirs, "numa_dirs")[node], "numa_dirs[i]"));
  }
  return options;
}

/// Sets `*handle` to what `make` returns, or to null if that fails.
template <class Handle, class Make>
pmtree_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    *required(handle, "the pointer to the new handle") = nullptr;
    *handle = new Handle{make()};
  });
}

template <class Move>
pmtree_status move_cursor(pmtree_cursor* cursor, const Move& move) {
  return guarded([&] {
    move(required(cursor, "cursor")->cursor);
    return ok_or(PMTREE_KEY_ABSENT, cursor->cursor.valid());
  });
}

}  // namespace

const char* pmtree_status_name(pmtree_status status) {
  switch (status) {
    case PMTREE_VALUE_DIFFERS:
      return "value_differs";
    case PMTREE_KEY_PRESENT:
      return "key_present";
    case PMTREE_KEY_ABSENT:
      return "key_absent";
    case PMTREE_OK:
      return "ok";
    case PMTREE_ERROR_NO_MEMORY:
      return "no_memory";
    case PMTREE_ERROR_UNEXPECTED:
      return "unexpected";
    default:
      if (status > PMTREE_ERROR_CLOSED) return "unknown";  // Past here the statuses are not Errc's values.
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
      return to_string(static_cast<Errc>(status)).data();
  }
}

const char* pmtree_last_error() { return last_error.data(); }

pmtree_bytes pmtree_text(const char* text) { return {text, text == nullptr ? 0 : std::strlen(text)}; }

pmtree_status pmtree_open(const char* dir, const pmtree_options* options, pmtree_index** index) {
  return create(index, [&] {
    return StringIndex::open(required(dir, "dir"), options == nullptr ? pmtree::Options{} : convert(*options));
  });
}

pmtree_status pmtree_close(pmtree_index* index) {
  const std::unique_ptr<pmtree_index> owned(index);
  return owned ? guarded([&] { owned->index.close(); }) : PMTREE_OK;
}

pmtree_status pmtree_get(const pmtree_index* index, pmtree_bytes key, void** value, size_t* size) {
  return guarded([&] {
    *required(value, "value") = nullptr;
    *required(size, "size") = 0;
    const auto found = unwrap(index).get(view(key));
    if (!found) return PMTREE_KEY_ABSENT;
    void* copy = std::malloc(found->size() + 1);
    if (copy == nullptr) throw std::bad_alloc();
    *value = std::memcpy(copy, found->c_str(), found->size() + 1);
    *size = found->size();
    return PMTREE_OK;
  });
}

void pmtree_free(void* value) { std::free(value); }

pmtree_status pmtree_contains(const pmtree_index* index, pmtree_bytes key) {
  return guarded([&] { return ok_or(PMTREE_KEY_ABSENT, unwrap(index).contains(view(key))); });
}

pmtree_status pmtree_put(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { unwrap(index).put(view(key), view(value)); });
}

pmtree_status pmtree_insert(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { return ok_or(PMTREE_KEY_PRESENT, unwrap(index).insert(view(key), view(value))); });
}

pmtree_status pmtree_update(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { return ok_or(PMTREE_KEY_ABSENT, unwrap(index).update(view(key), view(value))); });
}

pmtree_status pmtree_erase(pmtree_index* index, pmtree_bytes key) {
  return guarded([&] { return ok_or(PMTREE_KEY_ABSENT, unwrap(index).erase(view(key))); });
}

pmtree_status pmtree_compare_exchange(pmtree_index* index, pmtree_bytes key, pmtree_bytes expected,
                                      pmtree_bytes desired) {
  return guarded([&] {
    return ok_or(PMTREE_VALUE_DIFFERS, unwrap(index).compare_exchange(view(key), view(expected), view(desired)));
  });
}

pmtree_status pmtree_erase_range(pmtree_index* index, pmtree_bytes from, pmtree_bytes to, size_t* erased) {
  return guarded([&] {
    const std::size_t count = unwrap(index).erase_range(view(from), view(to));
    if (erased != nullptr) *erased = count;
  });
}

pmtree_status pmtree_scan(const pmtree_index* index, pmtree_bytes from, size_t limit, pmtree_visitor visit,
                          void* context, size_t* visited) {
  return guarded([&] {
    required(visit, "visit");
    const std::size_t count = unwrap(index).scan(view(from), limit, [&](std::string_view key, std::string_view value) {
      return visit(context, bytes_of(key), bytes_of(value));
    });
    if (visited != nullptr) *visited = count;
  });
}

pmtree_status pmtree_cursor_create(const pmtree_index* index, pmtree_cursor** cursor) {
  return create(cursor, [&] { return unwrap(index).cursor(); });
}

void pmtree_cursor_destroy(pmtree_cursor* cursor) { delete cursor; }

pmtree_status pmtree_cursor_seek(pmtree_cursor* cursor, pmtree_bytes key) {
  return move_cursor(cursor, [&](StringIndex::Cursor& at) { at.seek(view(key)); });
}

pmtree_status pmtree_cursor_seek_for_prev(pmtree_cursor* cursor, pmtree_bytes key) {
  return move_cursor(cursor, [&](StringIndex::Cursor& at) { at.seek_for_prev(view(key)); });
}

pmtree_status pmtree_cursor_seek_first(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.seek_first(); });
}

pmtree_status pmtree_cursor_seek_last(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.seek_last(); });
}

pmtree_status pmtree_cursor_next(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.next(); });
}

pmtree_status pmtree_cursor_prev(pmtree_cursor* cursor) {
  return move_cursor(cursor, [](StringIndex::Cursor& at) { at.prev(); });
}

pmtree_status pmtree_cursor_get(const pmtree_cursor* cursor, pmtree_bytes* key, pmtree_bytes* value) {
  return guarded([&] {
    const StringIndex::Cursor& at = required(cursor, "cursor")->cursor;
    if (!at.valid()) return PMTREE_KEY_ABSENT;
    if (key != nullptr) *key = bytes_of(at.key());
    if (value != nullptr) *value = bytes_of(at.value());
    return PMTREE_OK;
  });
}

pmtree_status pmtree_batch_create(pmtree_batch** batch) {
  return create(batch, [] { return StringIndex::Batch(); });
}

void pmtree_batch_destroy(pmtree_batch* batch) { delete batch; }

pmtree_status pmtree_batch_put(pmtree_batch* batch, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { required(batch, "batch")->batch.put(view(key), view(value)); });
}

pmtree_status pmtree_batch_erase(pmtree_batch* batch, pmtree_bytes key) {
  return guarded([&] { required(batch, "batch")->batch.erase(view(key)); });
}

pmtree_status pmtree_apply(pmtree_index* index, const pmtree_batch* batch) {
  return guarded([&] { unwrap(index).apply(required(batch, "batch")->batch); });
}

pmtree_status pmtree_size(const pmtree_index* index, uint64_t* size) {
  return guarded([&] { *required(size, "size") = unwrap(index).size(); });
}

pmtree_status pmtree_get_durability(const pmtree_index* index, pmtree_durability* durability) {
  return guarded(
      [&] { *required(durability, "durability") = static_cast<pmtree_durability>(unwrap(index).durability()); });
}

pmtree_status pmtree_sync(pmtree_index* index) {
  return guarded([&] { unwrap(index).sync(); });
}

pmtree_status pmtree_backup(const pmtree_index* index, const char* new_dir) {
  return guarded([&] { unwrap(index).backup(required(new_dir, "new_dir")); });
}

pmtree_status pmtree_get_stats(const pmtree_index* index, pmtree_stats* stats) {
  return guarded([&] {
    check_struct_size(*required(stats, "stats"));
    const pmtree::Stats now = unwrap(index).stats();
    *stats = {.struct_size = sizeof(pmtree_stats),
              .file_bytes = now.file_bytes,
              .used_bytes = now.used_bytes,
              .entries = now.entries,
              .nodes = now.nodes,
              .fill = now.fill,
              .splits = now.splits,
              .merges = now.merges,
              .updater_lag = now.updater_lag,
              .sibling_hops = now.sibling_hops,
              .buffer_bytes = now.buffer_bytes,
              .log_bytes = now.log_bytes,
              .pools = now.pools,
              .numa_nodes = std::min(now.numa_used_bytes.size(), std::size(stats->numa_used_bytes)),
              .numa_used_bytes = {}};
    std::copy_n(now.numa_used_bytes.begin(), stats->numa_nodes, stats->numa_used_bytes);
  });
}

pmtree_status pmtree_check(const pmtree_index* index, pmtree_problem_visitor report, void* context) {
  return guarded([&] {
    const pmtree::CheckReport found = unwrap(index).check();
    if (found.ok()) return PMTREE_OK;
    if (report != nullptr) {
      for (const std::string& problem : found.problems) report(context, problem.c_str());
    }
    return fail(PMTREE_ERROR_CORRUPT, found.problems.front());
  });
}
