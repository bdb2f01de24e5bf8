// The C interface (C99) to an index of byte-string keys and values. It opens the same stores as
// pmtree::Index<std::string, std::string>, and keeps the same promises.
#ifndef PMTREE_H
#define PMTREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Zero is success. A negative status is an answer about the key, and no failure. A positive one is a failure, which
/// pmtree_last_error() describes.
typedef enum pmtree_status {
  PMTREE_VALUE_DIFFERS = -3,  ///< pmtree_compare_exchange did not find the key with the expected value.
  PMTREE_KEY_PRESENT = -2,
  PMTREE_KEY_ABSENT = -1,
  PMTREE_OK = 0,
  PMTREE_ERROR_NOT_FOUND = 1,         ///< There is no store there, and `must_exist` is set.
  PMTREE_ERROR_LOCKED = 2,            ///< The store is open elsewhere, in this process or another.
  PMTREE_ERROR_TYPE_MISMATCH = 3,     ///< The store's keys or values are not byte strings.
  PMTREE_ERROR_UNSUPPORTED = 4,       ///< A newer format or option, or a mode that this device cannot give.
  PMTREE_ERROR_CORRUPT = 5,           ///< A file is missing or damaged.
  PMTREE_ERROR_TOO_LARGE = 6,         ///< A key is past 65,535 bytes, or a value past 1 GiB.
  PMTREE_ERROR_NO_SPACE = 7,          ///< The disk, `max_bytes`, DRAM or the address space is used up.
  PMTREE_ERROR_INVALID_ARGUMENT = 8,  ///< The call makes no sense: a null pointer, a folder that is not a store.
  PMTREE_ERROR_IO = 9,                ///< The operating system failed a file operation.
  PMTREE_ERROR_CLOSED = 10,           ///< The index is closed.
  PMTREE_ERROR_NO_MEMORY = 11,        ///< There is no memory for a handle, a copy or a message.
  PMTREE_ERROR_UNEXPECTED = 12        ///< Anything else, such as an exception from a callback.
} pmtree_status;

/// A status's name, such as "no_space". The string is static.
const char* pmtree_status_name(pmtree_status status);

/// The message of this thread's latest failure, or "" if it has had none. Valid until the thread's next failure.
const char* pmtree_last_error(void);

/// Bytes that someone else owns. `data` may be null if `size` is 0.
typedef struct pmtree_bytes {
  const void* data;
  size_t size;
} pmtree_bytes;

/// The bytes of a C string, without its terminator.
pmtree_bytes pmtree_text(const char* text);

// Opening and closing

/// Safe from any thread, apart from pmtree_close.
typedef struct pmtree_index pmtree_index;

/// As pmtree::Durability.
typedef enum pmtree_durability {
  PMTREE_DURABILITY_AUTOMATIC = 0,
  PMTREE_DURABILITY_ADR = 1,
  PMTREE_DURABILITY_EADR = 2,
  PMTREE_DURABILITY_SYNC = 3,
  PMTREE_DURABILITY_DEFERRED = 4,
  PMTREE_DURABILITY_PROCESS = 5
} pmtree_durability;

typedef enum pmtree_write_buffer {
  PMTREE_WRITE_BUFFER_AUTOMATIC = 0,  ///< On for `sync` and `deferred`, otherwise off.
  PMTREE_WRITE_BUFFER_ON = 1,
  PMTREE_WRITE_BUFFER_OFF = 2
} pmtree_write_buffer;

/// As pmtree::Options. Zero is every field's default, so start from `{.struct_size = sizeof(pmtree_options)}`.
/// Later versions add fields at the end, and learn from `struct_size` which ones the caller knows.
typedef struct pmtree_options {
  size_t struct_size;
  uint32_t durability;    ///< A pmtree_durability.
  uint32_t write_buffer;  ///< A pmtree_write_buffer.
  uint32_t emulate_pmem;  ///< Not zero: allow `adr` and `eadr` on files that are not DAX.
  uint32_t must_exist;    ///< Not zero: never create the store.
  uint64_t max_bytes;     ///< A cap on the store's files; 0 is none.
  const char* const* numa_dirs;
  size_t numa_dir_count;
  uint64_t write_buffer_bytes;  ///< The write buffer's DRAM and log; 0 is 128 MiB.
  uint64_t sync_interval_ms;    ///< How often `deferred` syncs in the background; 0 is 1000.
} pmtree_options;

/// Creates, opens or recovers the store in `dir`. `options` may be null. On failure `*index` is null.
pmtree_status pmtree_open(const char* dir, const pmtree_options* options, pmtree_index** index);

/// Closes the store and frees `index`, whatever the status. Destroy its cursors first. Null is allowed.
pmtree_status pmtree_close(pmtree_index* index);

// Single keys

/// Sets `*value` to a copy for pmtree_free, with a zero byte after its `*size` bytes. Or PMTREE_KEY_ABSENT, and null.
pmtree_status pmtree_get(const pmtree_index* index, pmtree_bytes key, void** value, size_t* size);
void pmtree_free(void* value);

/// PMTREE_OK or PMTREE_KEY_ABSENT.
pmtree_status pmtree_contains(const pmtree_index* index, pmtree_bytes key);

pmtree_status pmtree_put(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_PRESENT.
pmtree_status pmtree_insert(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_update(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_erase(pmtree_index* index, pmtree_bytes key);
/// Or PMTREE_VALUE_DIFFERS.
pmtree_status pmtree_compare_exchange(pmtree_index* index, pmtree_bytes key, pmtree_bytes expected,
                                      pmtree_bytes desired);

// Ranges

/// Erases the keys in [from, to). `erased` may be null.
pmtree_status pmtree_erase_range(pmtree_index* index, pmtree_bytes from, pmtree_bytes to, size_t* erased);

/// Returns false to stop the scan. The bytes last until it returns. It may call the index, but must not longjmp.
typedef bool (*pmtree_visitor)(void* context, pmtree_bytes key, pmtree_bytes value);

/// Visits up to `limit` keys that are at least `from`, in ascending order. `visited` may be null.
pmtree_status pmtree_scan(const pmtree_index* index, pmtree_bytes from, size_t limit, pmtree_visitor visit,
                          void* context, size_t* visited);

/// For one thread at a time. Each move returns PMTREE_OK on a key, and PMTREE_KEY_ABSENT off either end.
typedef struct pmtree_cursor pmtree_cursor;

pmtree_status pmtree_cursor_create(const pmtree_index* index, pmtree_cursor** cursor);
void pmtree_cursor_destroy(pmtree_cursor* cursor);
/// Moves to the first key that is at least `key`.
pmtree_status pmtree_cursor_seek(pmtree_cursor* cursor, pmtree_bytes key);
/// Moves to the last key that is at most `key`.
pmtree_status pmtree_cursor_seek_for_prev(pmtree_cursor* cursor, pmtree_bytes key);
pmtree_status pmtree_cursor_seek_first(pmtree_cursor* cursor);
pmtree_status pmtree_cursor_seek_last(pmtree_cursor* cursor);
pmtree_status pmtree_cursor_next(pmtree_cursor* cursor);
pmtree_status pmtree_cursor_prev(pmtree_cursor* cursor);
/// The record under the cursor, valid until it moves; or PMTREE_KEY_ABSENT. `key` and `value` may each be null.
pmtree_status pmtree_cursor_get(const pmtree_cursor* cursor, pmtree_bytes* key, pmtree_bytes* value);

// Batches

/// Holds copies of its keys and values, and belongs to no index. For one thread at a time.
typedef struct pmtree_batch pmtree_batch;

pmtree_status pmtree_batch_create(pmtree_batch** batch);
void pmtree_batch_destroy(pmtree_batch* batch);
pmtree_status pmtree_batch_put(pmtree_batch* batch, pmtree_bytes key, pmtree_bytes value);
pmtree_status pmtree_batch_erase(pmtree_batch* batch, pmtree_bytes key);

/// All or nothing, after a crash and to readers. The last write to a key wins.
pmtree_status pmtree_apply(pmtree_index* index, const pmtree_batch* batch);

// The whole store

pmtree_status pmtree_size(const pmtree_index* index, uint64_t* size);
/// The mode in force, which is never PMTREE_DURABILITY_AUTOMATIC.
pmtree_status pmtree_get_durability(const pmtree_index* index, pmtree_durability* durability);
pmtree_status pmtree_sync(pmtree_index* index);
/// Writes a consistent copy, which can be open beside this store.
pmtree_status pmtree_backup(const pmtree_index* index, const char* new_dir);

/// As pmtree::Stats. Set `struct_size` to `sizeof(pmtree_stats)` before the call.
typedef struct pmtree_stats {
  size_t struct_size;
  uint64_t file_bytes;
  uint64_t used_bytes;
  uint64_t entries;
  uint64_t nodes;
  double fill;
  uint64_t splits;
  uint64_t merges;
  uint64_t updater_lag;
  uint64_t sibling_hops;
  uint64_t buffer_bytes;
  uint64_t log_bytes;
  uint64_t pools;
  uint64_t numa_nodes;
  uint64_t numa_used_bytes[64];  ///< `used_bytes` on each of the first `numa_nodes` nodes, up to 64.
} pmtree_stats;

pmtree_status pmtree_get_stats(const pmtree_index* index, pmtree_stats* stats);

typedef void (*pmtree_problem_visitor)(void* context, const char* problem);

/// Verifies the store: PMTREE_OK if it is sound, else PMTREE_ERROR_CORRUPT. Leaked space counts as a problem.
/// `report`, which may be null, is called for each one.
pmtree_status pmtree_check(const pmtree_index* index, pmtree_problem_visitor report, void* context);

#ifdef __cplusplus
}
#endif

#endif  // PMTREE_H
