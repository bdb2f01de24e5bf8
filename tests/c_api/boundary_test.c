// The boundary itself: other releases' structs, bad arguments, messages and names.

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static void newer_options_work_until_one_is_set(void) {
  struct {
    pmtree_options known;
    uint64_t newer;
  } options = {fast_options(), 1};
  options.known.struct_size = sizeof options;
  pmtree_index* index = NULL;
  EXPECT(pmtree_open("newer", &options.known, &index) == PMTREE_ERROR_UNSUPPORTED);
  options.newer = 0;
  EXPECT_OK(pmtree_open("newer", &options.known, &index));
  EXPECT_OK(pmtree_close(index));
}

static void bad_arguments_are_refused(void) {
  pmtree_index* index = NULL;
  pmtree_options options = {0};
  EXPECT(pmtree_open("bad", &options, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  options = fast_options();
  options.durability = 99;
  EXPECT(pmtree_open("bad", &options, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  options = fast_options();
  options.write_buffer_bytes = 1;
  EXPECT(pmtree_open("bad", &options, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  options = fast_options();
  options.sync_interval_ms = UINT64_MAX;
  EXPECT(pmtree_open("bad", &options, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  options = fast_options();
  options.numa_dir_count = 1;
  EXPECT(pmtree_open("bad", &options, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_open(NULL, NULL, &index) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_open("bad", NULL, NULL) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(access("bad", F_OK) != 0);
  EXPECT(pmtree_put(NULL, T("k"), T("v")) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_cursor_next(NULL) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT_OK(pmtree_close(NULL));

  index = store_of("bad", "");
  EXPECT(pmtree_put(index, (pmtree_bytes){NULL, 1}, T("v")) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_scan(index, T(""), 1, NULL, NULL, NULL) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_apply(index, NULL) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(size_of(index) == 0);
  EXPECT_OK(pmtree_close(index));
}

static void* fail_on_a_batch(void* unused) {
  EXPECT(strcmp(pmtree_last_error(), "") == 0);
  EXPECT(pmtree_batch_erase(NULL, T("k")) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(strstr(pmtree_last_error(), "`batch`") != NULL);
  return unused;
}

static void each_thread_has_its_own_last_error(void) {
  EXPECT(pmtree_sync(NULL) == PMTREE_ERROR_INVALID_ARGUMENT);
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, fail_on_a_batch, NULL) == 0 && pthread_join(thread, NULL) == 0);
  EXPECT(strstr(pmtree_last_error(), "`index`") != NULL);
}

static void every_status_has_its_name(void) {
  static const char* const kNames[] = {
      "value_differs", "key_present", "key_absent", "ok",       "not_found",        "locked",  "type_mismatch",
      "unsupported",   "corrupt",     "too_large",  "no_space", "invalid_argument", "io",      "closed",
      "no_memory",     "unexpected",  "read_only",  "conflict", "expired",          "aborted", "unknown"};
  for (int status = PMTREE_VALUE_DIFFERS; status <= PMTREE_ERROR_ABORTED + 1; ++status) {
    EXPECT(strcmp(pmtree_status_name((pmtree_status)status), kNames[status - PMTREE_VALUE_DIFFERS]) == 0);
  }
}

static void every_mode_has_its_name(void) {
  static const char* const kNames[] = {"automatic", "adr", "eadr", "sync", "deferred", "process", "unknown"};
  for (int mode = 0; mode <= PMTREE_DURABILITY_PROCESS + 1; ++mode) {
    EXPECT(strcmp(pmtree_durability_name((pmtree_durability)mode), kNames[mode]) == 0);
  }
}

static void the_header_the_library_and_the_package_have_one_version(void) {
  char version[40];
  snprintf(version, sizeof version, "%d.%d.%d", PMTREE_VERSION_MAJOR, PMTREE_VERSION_MINOR, PMTREE_VERSION_PATCH);
  EXPECT(strcmp(pmtree_version(), version) == 0 && strcmp(version, PACKAGE_VERSION) == 0);
}

// Whatever follows the first release's shorter structs is the program's own, to be neither read nor written.
static void the_structs_of_the_first_release_still_work(void) {
  enum { kOptionsSize = 64, kStatsSize = 624 };
  pmtree_options options = fast_options();
  options.struct_size = kOptionsSize;
  memset((char*)&options + kOptionsSize, 1, sizeof options - kOptionsSize);
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_open("first release", &options, &index));
  EXPECT_OK(pmtree_put(index, T("k"), T("v")));

  pmtree_stats stats = {.struct_size = kStatsSize, .snapshots = 7, .history_bytes = 8};
  EXPECT_OK(pmtree_get_stats(index, &stats));
  EXPECT(stats.struct_size == kStatsSize && stats.entries == 1 && stats.snapshots == 7 && stats.history_bytes == 8);
  stats.struct_size = kStatsSize - 1;
  EXPECT(pmtree_get_stats(index, &stats) == PMTREE_ERROR_INVALID_ARGUMENT);

  struct {
    pmtree_stats known;
    uint64_t newer;
  } later = {{.struct_size = sizeof later}, 9};
  EXPECT_OK(pmtree_get_stats(index, &later.known));
  EXPECT(later.known.struct_size == sizeof later.known && later.newer == 9);
  EXPECT_OK(pmtree_close(index));
}

static bool never_visited(void* context, pmtree_bytes key, pmtree_bytes value) {
  (void)context, (void)key, (void)value;
  EXPECT(false);
  return false;
}

static pmtree_status never_run(void* context, pmtree_transaction* transaction) {
  (void)context, (void)transaction;
  return PMTREE_ERROR_ABORTED;
}

static pmtree_status give_null_bytes(void* context, pmtree_bytes* key, pmtree_bytes* value) {
  (void)context, (void)value;
  key->size = 1;
  return PMTREE_OK;
}

#define EXPECT_REFUSED(call) EXPECT((call) == PMTREE_ERROR_INVALID_ARGUMENT)

static void null_handles_are_refused(void) {
  const pmtree_bytes key = T("k");
  pmtree_store* store = NULL;
  pmtree_index* index = NULL;
  pmtree_snapshot* snapshot = NULL;
  pmtree_transaction* transaction = NULL;
  pmtree_iterator* iterator = NULL;
  pmtree_bytes* array = NULL;
  size_t count = 0;
  pmtree_durability durability = PMTREE_DURABILITY_AUTOMATIC;
  pmtree_stats stats = {.struct_size = sizeof stats};
  EXPECT_REFUSED(pmtree_index_store(NULL, &store));
  EXPECT_REFUSED(pmtree_store_index(NULL, key, &index));
  EXPECT_REFUSED(pmtree_store_names(NULL, &array, &count));
  EXPECT_REFUSED(pmtree_store_drop(NULL, key));
  EXPECT_REFUSED(pmtree_store_get_durability(NULL, &durability));
  EXPECT_REFUSED(pmtree_store_sync(NULL));
  EXPECT_REFUSED(pmtree_store_backup(NULL, "nowhere"));
  EXPECT_REFUSED(pmtree_store_get_stats(NULL, &stats));
  EXPECT_REFUSED(pmtree_store_check(NULL, NULL, NULL, NULL));
  EXPECT_REFUSED(pmtree_store_compact(NULL));
  EXPECT_REFUSED(pmtree_get_many(NULL, &key, 1, &array));
  EXPECT_REFUSED(pmtree_read(NULL, key, never_visited, NULL));
  EXPECT_REFUSED(pmtree_erase_blind(NULL, key));
  EXPECT_REFUSED(pmtree_iterate_range(NULL, key, NULL, 0, &iterator));
  EXPECT_REFUSED(pmtree_iterate_prefix(NULL, key, 0, &iterator));
  EXPECT_REFUSED(pmtree_iterator_next(NULL, NULL, NULL));
  EXPECT_REFUSED(pmtree_batch_clear(NULL));
  EXPECT_REFUSED(pmtree_batch_size(NULL, &count));
  EXPECT_REFUSED(pmtree_bulk_load(NULL, give_null_bytes, NULL));
  EXPECT_REFUSED(pmtree_snapshot_create(NULL, &snapshot));
  EXPECT_REFUSED(pmtree_transaction_begin(NULL, &transaction));
  EXPECT_REFUSED(pmtree_transaction_commit(NULL));
  EXPECT_REFUSED(pmtree_transaction_rollback(NULL));
  EXPECT_REFUSED(pmtree_transact(NULL, never_run, NULL));
  EXPECT_OK(pmtree_store_close(NULL));
  pmtree_iterator_destroy(NULL);
  pmtree_snapshot_destroy(NULL);
  pmtree_transaction_destroy(NULL);
}

static void other_null_arguments_are_refused(void) {
  pmtree_store* store = open_store("nulls");
  pmtree_index* index = index_of(store, "", "");
  const pmtree_bytes key = T("k");
  const pmtree_bytes no_data = {NULL, 1};
  pmtree_store* other_store = store;
  pmtree_index* view = index;
  pmtree_iterator* iterator = NULL;
  pmtree_bytes* array = NULL;
  size_t count = 0;
  pmtree_salvage_counts counts = {.struct_size = sizeof counts};
  EXPECT_REFUSED(pmtree_store_open(NULL, NULL, &other_store));
  EXPECT_REFUSED(pmtree_store_open("nowhere", NULL, NULL));
  EXPECT_REFUSED(pmtree_index_store(index, NULL));
  EXPECT_REFUSED(pmtree_store_index(store, key, NULL));
  EXPECT_REFUSED(pmtree_store_index(store, no_data, &view));
  EXPECT(other_store == NULL && view == NULL);
  EXPECT_REFUSED(pmtree_store_names(store, NULL, &count));
  EXPECT_REFUSED(pmtree_store_names(store, &array, NULL));
  EXPECT_REFUSED(pmtree_store_get_durability(store, NULL));
  EXPECT_REFUSED(pmtree_store_backup(store, NULL));
  EXPECT_REFUSED(pmtree_store_get_stats(store, NULL));
  EXPECT_REFUSED(pmtree_get_many(index, NULL, 1, &array));
  EXPECT_REFUSED(pmtree_get_many(index, &no_data, 1, &array));
  EXPECT_REFUSED(pmtree_get_many(index, &key, 1, NULL));
  EXPECT_REFUSED(pmtree_read(index, key, NULL, NULL));
  EXPECT_REFUSED(pmtree_iterate_range(index, key, &no_data, 0, &iterator));
  EXPECT_REFUSED(pmtree_iterate_prefix(index, key, 0, NULL));
  EXPECT_REFUSED(pmtree_bulk_load(index, NULL, NULL));
  EXPECT_REFUSED(pmtree_bulk_load(index, give_null_bytes, NULL));
  EXPECT_REFUSED(pmtree_snapshot_create(store, NULL));
  EXPECT_REFUSED(pmtree_index_at(index, NULL, &view));
  EXPECT_REFUSED(pmtree_transaction_begin(store, NULL));
  EXPECT_REFUSED(pmtree_index_in(index, NULL, &view));
  EXPECT_REFUSED(pmtree_transact(store, NULL, NULL));
  EXPECT_REFUSED(pmtree_salvage(NULL, "nowhere", NULL, NULL, NULL, &counts));
  EXPECT_REFUSED(pmtree_salvage("nulls", NULL, NULL, NULL, NULL, &counts));
  EXPECT_REFUSED(pmtree_salvage("nulls", "nowhere", NULL, NULL, NULL, NULL));
  EXPECT(access("nowhere", F_OK) != 0 && pmtree_store_drop(store, key) == PMTREE_KEY_ABSENT && size_of(index) == 0);
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_store_close(store));
}

void test_boundary(void) {
  newer_options_work_until_one_is_set();
  bad_arguments_are_refused();
  each_thread_has_its_own_last_error();
  every_status_has_its_name();
  every_mode_has_its_name();
  the_header_the_library_and_the_package_have_one_version();
  the_structs_of_the_first_release_still_work();
  null_handles_are_refused();
  other_null_arguments_are_refused();
}
