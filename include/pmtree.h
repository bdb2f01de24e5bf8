// The C interface (C99) to stores of byte-string keys and values. It opens the same stores as pmtree::Store and
// pmtree::Index<std::string, std::string>, and keeps the same promises.
//
// Handles may be freed in any order. One whose store is closed, whose index is dropped or whose transaction has ended
// gives PMTREE_ERROR_CLOSED. A callback may call the library, but must not longjmp or free the handle that it serves.
#ifndef PMTREE_H
#define PMTREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The release that this header belongs to.
#define PMTREE_VERSION_MAJOR 1
#define PMTREE_VERSION_MINOR 1
#define PMTREE_VERSION_PATCH 0

/// The release of the library that is running, as "major.minor.patch". The string is static.
const char* pmtree_version(void);

/// Zero is success. A negative status is an answer about the key, and no failure. A positive one is a failure, which
/// pmtree_last_error() describes.
typedef enum pmtree_status {
  PMTREE_VALUE_DIFFERS = -3,  ///< pmtree_compare_exchange did not find the key with the expected value.
  PMTREE_KEY_PRESENT = -2,
  PMTREE_KEY_ABSENT = -1,
  PMTREE_OK = 0,
  PMTREE_ERROR_NOT_FOUND = 1,         ///< There is no such store or index, and `must_exist` or `read_only` is set.
  PMTREE_ERROR_LOCKED = 2,            ///< The store has a writer already, in this process or another.
  PMTREE_ERROR_TYPE_MISMATCH = 3,     ///< The index's keys or values are not byte strings.
  PMTREE_ERROR_UNSUPPORTED = 4,       ///< A newer format or option, or a call that the device or a writer rules out.
  PMTREE_ERROR_CORRUPT = 5,           ///< A file is missing or damaged.
  PMTREE_ERROR_TOO_LARGE = 6,         ///< A key, value, name or transaction is past its limit.
  PMTREE_ERROR_NO_SPACE = 7,          ///< The disk, `max_bytes`, DRAM or the address space is used up.
  PMTREE_ERROR_INVALID_ARGUMENT = 8,  ///< The call makes no sense: a null pointer, a folder that is not a store.
  PMTREE_ERROR_IO = 9,                ///< The operating system failed a file operation.
  PMTREE_ERROR_CLOSED = 10,           ///< The store is closed, the index dropped, or the transaction ended.
  PMTREE_ERROR_NO_MEMORY = 11,        ///< There is no memory for a handle, a copy or a message.
  PMTREE_ERROR_UNEXPECTED = 12,       ///< Anything else, such as an exception from a callback.
  PMTREE_ERROR_READ_ONLY = 13,        ///< A write to a snapshot, or to a store that was opened with `read_only`.
  PMTREE_ERROR_CONFLICT = 14,         ///< What a transaction read has changed, so its commit has changed nothing.
  PMTREE_ERROR_EXPIRED = 15,          ///< The old values that a snapshot or transaction needs are gone.
  PMTREE_ERROR_ABORTED = 16           ///< For a callback to return when it gives up for a reason of its own.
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

/// A folder of named indexes. Safe from any thread, apart from pmtree_store_close.
typedef struct pmtree_store pmtree_store;

/// A live index, or a view of one from pmtree_index_at or pmtree_index_in. Safe from any thread, apart from
/// pmtree_close and a view in a transaction. A function that says "live" gives a view PMTREE_ERROR_INVALID_ARGUMENT.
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

/// A mode's name, such as "eadr", or "unknown". The string is static.
const char* pmtree_durability_name(pmtree_durability durability);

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
  uint32_t must_exist;    ///< Not zero: never create the store or an index.
  uint64_t max_bytes;     ///< A cap on the store's files; 0 is none.
  const char* const* numa_dirs;
  size_t numa_dir_count;
  uint64_t write_buffer_bytes;  ///< The write buffer's DRAM and log; 0 is 128 MiB.
  uint64_t sync_interval_ms;    ///< How often `deferred` syncs in the background; 0 is 1000.
  uint64_t read_only;           ///< Not zero: change nothing in the folder, and work beside a writer.
  uint64_t history_bytes;       ///< DRAM for the old values that snapshots and transactions need; 0 is 1 GiB.
} pmtree_options;

/// Creates, opens or recovers the store in `dir`, and gives its index named "". This handle owns the store.
/// `options` may be null. On failure `*index` is null, as is the result of every function that makes a handle.
pmtree_status pmtree_open(const char* dir, const pmtree_options* options, pmtree_index** index);

/// Frees `index`, whatever the status, and closes the store if the handle owns it. Null is allowed.
pmtree_status pmtree_close(pmtree_index* index);

/// Creates, opens or recovers the store in `dir`. This handle owns it. `options` may be null.
pmtree_status pmtree_store_open(const char* dir, const pmtree_options* options, pmtree_store** store);

/// Frees `store`, whatever the status, and closes the store if the handle owns it. No call on anything that came from
/// the store may be running then. Null is allowed.
pmtree_status pmtree_store_close(pmtree_store* store);

/// A handle to the store of a live index, for pmtree_store_close. It does not own the store.
pmtree_status pmtree_index_store(const pmtree_index* index, pmtree_store** store);

// Named indexes

/// A handle to the index of this name, for pmtree_close. A name is any 0 to 255 bytes. A missing index is created,
/// unless the store was opened with `must_exist` or `read_only`.
pmtree_status pmtree_store_index(pmtree_store* store, pmtree_bytes name, pmtree_index** index);

/// Sets `*names` to an array of all `*count` names, of any type, in ascending order. Each has a zero byte after it.
/// One pmtree_free frees the array with its bytes.
pmtree_status pmtree_store_names(const pmtree_store* store, pmtree_bytes** names, size_t* count);

/// Removes an index of any type with all that it holds, atomically. Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_store_drop(pmtree_store* store, pmtree_bytes name);

// Single keys

/// Sets `*value` to a copy for pmtree_free, with a zero byte after its `*size` bytes. Or PMTREE_KEY_ABSENT, and null.
pmtree_status pmtree_get(const pmtree_index* index, pmtree_bytes key, void** value, size_t* size);
void pmtree_free(void* value);

/// Sets `*values` to an array of the `count` keys' values, and is faster than as many gets. The `data` of an absent key
/// is null, and any other has a zero byte after it. One pmtree_free frees the array with its bytes.
pmtree_status pmtree_get_many(const pmtree_index* index, const pmtree_bytes* keys, size_t count, pmtree_bytes** values);

/// Returns false to stop a scan. The bytes last until it returns.
typedef bool (*pmtree_visitor)(void* context, pmtree_bytes key, pmtree_bytes value);

/// Visits the key's record, and copies no large value. Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_read(const pmtree_index* index, pmtree_bytes key, pmtree_visitor visit, void* context);

/// PMTREE_OK or PMTREE_KEY_ABSENT.
pmtree_status pmtree_contains(const pmtree_index* index, pmtree_bytes key);

pmtree_status pmtree_put(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_PRESENT.
pmtree_status pmtree_insert(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_update(pmtree_index* index, pmtree_bytes key, pmtree_bytes value);
/// Or PMTREE_KEY_ABSENT.
pmtree_status pmtree_erase(pmtree_index* index, pmtree_bytes key);
/// PMTREE_OK whether or not the key was present. So a transaction has not read the key, as it has after pmtree_erase.
pmtree_status pmtree_erase_blind(pmtree_index* index, pmtree_bytes key);
/// Or PMTREE_VALUE_DIFFERS.
pmtree_status pmtree_compare_exchange(pmtree_index* index, pmtree_bytes key, pmtree_bytes expected,
                                      pmtree_bytes desired);

// Ranges

/// Erases the keys in [from, to). `erased` may be null, and a transaction has then not read the range.
pmtree_status pmtree_erase_range(pmtree_index* index, pmtree_bytes from, pmtree_bytes to, size_t* erased);

/// Visits up to `limit` keys that are at least `from`, in ascending order. `visited` may be null.
pmtree_status pmtree_scan(const pmtree_index* index, pmtree_bytes from, size_t limit, pmtree_visitor visit,
                          void* context, size_t* visited);

/// One pass over a range, with a cursor's promises. For one thread at a time.
typedef struct pmtree_iterator pmtree_iterator;

/// Combine them with `|`.
typedef enum pmtree_iterate_flag {
  PMTREE_ITERATE_REVERSED = 1,  ///< The same keys, in descending order.
  PMTREE_ITERATE_KEYS_ONLY = 2  ///< Reads no value, and gives an empty one.
} pmtree_iterate_flag;

/// Over the keys in [from, *to), or from `from` on if `to` is null.
pmtree_status pmtree_iterate_range(const pmtree_index* index, pmtree_bytes from, const pmtree_bytes* to, uint32_t flags,
                                   pmtree_iterator** iterator);
/// Over the keys that start with `prefix`.
pmtree_status pmtree_iterate_prefix(const pmtree_index* index, pmtree_bytes prefix, uint32_t flags,
                                    pmtree_iterator** iterator);
/// The next record, valid until the next call; or PMTREE_KEY_ABSENT past the last. `key` and `value` may each be null.
/// After a failure, every call fails likewise.
pmtree_status pmtree_iterator_next(pmtree_iterator* iterator, pmtree_bytes* key, pmtree_bytes* value);
void pmtree_iterator_destroy(pmtree_iterator* iterator);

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
pmtree_status pmtree_batch_clear(pmtree_batch* batch);
/// How many puts and erases it holds.
pmtree_status pmtree_batch_size(const pmtree_batch* batch, size_t* size);

/// To a live index: all or nothing, after a crash and to readers. The last write to a key wins.
pmtree_status pmtree_apply(pmtree_index* index, const pmtree_batch* batch);

/// Sets the next record and returns PMTREE_OK, or returns PMTREE_KEY_ABSENT past the last. The bytes must last until
/// its next call. It may read any index, but must not close the store.
typedef pmtree_status (*pmtree_source)(void* context, pmtree_bytes* key, pmtree_bytes* value);

/// Fills an empty live index with records in strictly ascending order. Any other status from `next` ends the load, and
/// is returned. A load that fails leaves the index empty again, and a crash leaves the first so many records.
pmtree_status pmtree_bulk_load(pmtree_index* index, pmtree_source next, void* context);

// Snapshots and transactions

/// The whole store at one instant. Safe from any thread, apart from pmtree_snapshot_destroy.
typedef struct pmtree_snapshot pmtree_snapshot;

pmtree_status pmtree_snapshot_create(const pmtree_store* store, pmtree_snapshot** snapshot);
/// The instant stays readable until its views, cursors and iterators have gone too.
void pmtree_snapshot_destroy(pmtree_snapshot* snapshot);

/// A view of a live index as it was at the snapshot, for pmtree_close.
pmtree_status pmtree_index_at(const pmtree_index* index, const pmtree_snapshot* snapshot, pmtree_index** view);

/// Serializable reads and writes in any of a store's indexes. It, with its views, is for one thread at a time.
typedef struct pmtree_transaction pmtree_transaction;

pmtree_status pmtree_transaction_begin(pmtree_store* store, pmtree_transaction** transaction);
/// Ends it, whatever the status, but does not free it. After PMTREE_ERROR_CONFLICT it has changed nothing.
pmtree_status pmtree_transaction_commit(pmtree_transaction* transaction);
/// Ends it without a change, but does not free it. It is harmless if it has ended.
pmtree_status pmtree_transaction_rollback(pmtree_transaction* transaction);
/// Rolls it back unless it has ended, and frees it.
void pmtree_transaction_destroy(pmtree_transaction* transaction);

/// A view of a live index that sees the transaction's writes and makes them, for pmtree_close.
pmtree_status pmtree_index_in(pmtree_index* index, pmtree_transaction* transaction, pmtree_index** view);

/// It may run many times, and should return the status of any call that fails. `transaction` lasts until it returns:
/// it may commit that or roll it back, and pmtree_transaction_destroy leaves it alone.
typedef pmtree_status (*pmtree_transaction_body)(void* context, pmtree_transaction* transaction);

/// Begins a transaction, calls `body`, and commits if that returns PMTREE_OK. If the transaction conflicts or expires
/// it starts again, and gets through in the end. Any other status from `body` rolls back, and is returned.
pmtree_status pmtree_transact(pmtree_store* store, pmtree_transaction_body body, void* context);

// The whole store, through a live index. But `size` and the `entries` of its stats are that index's own.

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
  uint64_t snapshots;
  uint64_t history_bytes;
} pmtree_stats;

pmtree_status pmtree_get_stats(const pmtree_index* index, pmtree_stats* stats);

typedef void (*pmtree_problem_visitor)(void* context, const char* problem);

/// Verifies the store: PMTREE_OK if it is sound, else PMTREE_ERROR_CORRUPT. Leaked space counts as a problem.
/// `report`, which may be null, is called for each one.
pmtree_status pmtree_check(const pmtree_index* index, pmtree_problem_visitor report, void* context);

// The whole store, through its own handle. These mean what they do on an index, and `entries` is the sum.

pmtree_status pmtree_store_get_durability(const pmtree_store* store, pmtree_durability* durability);
pmtree_status pmtree_store_sync(pmtree_store* store);
pmtree_status pmtree_store_backup(const pmtree_store* store, const char* new_dir);
pmtree_status pmtree_store_get_stats(const pmtree_store* store, pmtree_stats* stats);
/// `leaked_bytes` may be null.
pmtree_status pmtree_store_check(const pmtree_store* store, pmtree_problem_visitor report, void* context,
                                 uint64_t* leaked_bytes);

/// Packs the records and gives the free space back to the file system, while readers and writers go on.
pmtree_status pmtree_store_compact(pmtree_store* store);

/// As pmtree::SalvageReport. Set `struct_size` to `sizeof(pmtree_salvage_counts)` before the call.
typedef struct pmtree_salvage_counts {
  size_t struct_size;
  uint64_t records;           ///< In the copy.
  uint64_t doubtful_records;  ///< Those of them that may be wrong or out of date.
  uint64_t problems;          ///< Zero only if nothing was lost or is doubtful.
} pmtree_salvage_counts;

/// Copies every readable record of the store in `from`, which has no writer, into the new or empty folder `to`.
/// PMTREE_OK says that the copy was made, and `counts` whether it is whole. `report` is called for each problem.
/// Of `options` it uses only the source's `numa_dirs`. `options` and `report` may each be null.
pmtree_status pmtree_salvage(const char* from, const char* to, const pmtree_options* options,
                             pmtree_problem_visitor report, void* context, pmtree_salvage_counts* counts);

#ifdef __cplusplus
}
#endif

#endif  // PMTREE_H
