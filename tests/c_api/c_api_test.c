// Tests the C interface as a C99 program sees it.

#include <ftw.h>
#include <pmtree.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int failures = 0;

static void expect(bool met, const char* condition, int line) {
  if (met) return;
  fprintf(stderr, "line %d: expected %s; the last error is \"%s\"\n", line, condition, pmtree_last_error());
  ++failures;
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define EXPECT_OK(call) expect((call) == PMTREE_OK, #call, __LINE__)
#define T(text) pmtree_text(text)

static bool equals(pmtree_bytes bytes, const char* text) {
  return bytes.size == strlen(text) && (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}

static bool holds(const pmtree_index* index, const char* key, const char* expected) {
  void* value = NULL;
  size_t size = 0;
  const bool same =
      pmtree_get(index, T(key), &value, &size) == PMTREE_OK && size == strlen(expected) && strcmp(value, expected) == 0;
  pmtree_free(value);
  return same;
}

static uint64_t size_of(const pmtree_index* index) {
  uint64_t size = 0;
  EXPECT_OK(pmtree_size(index, &size));
  return size;
}

static pmtree_options fast_options(void) {
  const pmtree_options options = {.struct_size = sizeof options, .durability = PMTREE_DURABILITY_PROCESS};
  return options;
}

// A new store in which each letter of `keys` is a key, and its own value.
static pmtree_index* store_of(const char* dir, const char* keys) {
  const pmtree_options options = fast_options();
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_open(dir, &options, &index));
  for (; *keys != '\0'; ++keys) {
    const pmtree_bytes letter = {keys, 1};
    EXPECT_OK(pmtree_put(index, letter, letter));
  }
  return index;
}

static void single_keys_survive_reopening(void) {
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_open("single", NULL, &index));
  EXPECT(pmtree_update(index, T("k"), T("0")) == PMTREE_KEY_ABSENT);
  EXPECT_OK(pmtree_insert(index, T("k"), T("1")));
  EXPECT(pmtree_insert(index, T("k"), T("2")) == PMTREE_KEY_PRESENT);
  EXPECT(holds(index, "k", "1"));
  EXPECT_OK(pmtree_update(index, T("k"), T("3")));
  EXPECT(pmtree_compare_exchange(index, T("k"), T("1"), T("4")) == PMTREE_VALUE_DIFFERS);
  EXPECT_OK(pmtree_compare_exchange(index, T("k"), T("3"), T("5")));
  EXPECT_OK(pmtree_put(index, T("gone"), T("6")));
  EXPECT_OK(pmtree_erase(index, T("gone")));
  EXPECT(pmtree_erase(index, T("gone")) == PMTREE_KEY_ABSENT);
  EXPECT_OK(pmtree_sync(index));
  EXPECT_OK(pmtree_close(index));

  EXPECT_OK(pmtree_open("single", NULL, &index));
  EXPECT(holds(index, "k", "5"));
  EXPECT_OK(pmtree_contains(index, T("k")));
  EXPECT(pmtree_contains(index, T("gone")) == PMTREE_KEY_ABSENT);
  void* value = index;
  size_t size = 1;
  EXPECT(pmtree_get(index, T("gone"), &value, &size) == PMTREE_KEY_ABSENT && value == NULL && size == 0);
  EXPECT_OK(pmtree_close(index));
}

static void keys_and_values_are_any_bytes(void) {
  pmtree_index* index = store_of("bytes", "");
  const pmtree_bytes empty = {NULL, 0};
  const pmtree_bytes zeros = {"\0a\0", 3};
  EXPECT_OK(pmtree_put(index, empty, empty));
  EXPECT_OK(pmtree_put(index, zeros, zeros));
  EXPECT(holds(index, "", ""));
  void* value = NULL;
  size_t size = 0;
  EXPECT(pmtree_get(index, zeros, &value, &size) == PMTREE_OK && size == 3 && memcmp(value, "\0a\0", 4) == 0);
  pmtree_free(value);

  static const char kLong[65536] = {0};
  EXPECT_OK(pmtree_put(index, (pmtree_bytes){kLong, 65535}, empty));
  EXPECT(pmtree_put(index, (pmtree_bytes){kLong, 65536}, empty) == PMTREE_ERROR_TOO_LARGE);
  EXPECT(size_of(index) == 3);
  EXPECT_OK(pmtree_close(index));
}

static bool collect_until_e(void* context, pmtree_bytes key, pmtree_bytes value) {
  char* seen = context;
  EXPECT(key.size == 1 && value.size == 1);
  seen[strlen(seen)] = *(const char*)value.data;
  return !equals(key, "e");
}

static void ranges_are_scanned_and_erased(void) {
  pmtree_index* index = store_of("ranges", "fdbace");
  char limited[8] = "";
  size_t count = 0;
  EXPECT_OK(pmtree_scan(index, T("aa"), 2, collect_until_e, limited, &count));
  EXPECT(count == 2 && strcmp(limited, "bc") == 0);
  EXPECT_OK(pmtree_erase_range(index, T("b"), T("d"), &count));
  EXPECT(count == 2);
  char stopped[8] = "";
  EXPECT_OK(pmtree_scan(index, T(""), SIZE_MAX, collect_until_e, stopped, NULL));
  EXPECT(strcmp(stopped, "ade") == 0);
  EXPECT_OK(pmtree_close(index));
}

static bool is_on(const pmtree_cursor* cursor, const char* letter) {
  pmtree_bytes key;
  pmtree_bytes value;
  return pmtree_cursor_get(cursor, &key, &value) == PMTREE_OK && equals(key, letter) && equals(value, letter);
}

static void cursors_move_both_ways(void) {
  pmtree_index* index = store_of("cursors", "ace");
  pmtree_cursor* cursor = NULL;
  EXPECT_OK(pmtree_cursor_create(index, &cursor));
  EXPECT(pmtree_cursor_get(cursor, NULL, NULL) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_cursor_seek(cursor, T("b")) == PMTREE_OK && is_on(cursor, "c"));
  EXPECT(pmtree_cursor_next(cursor) == PMTREE_OK && is_on(cursor, "e"));
  EXPECT(pmtree_cursor_next(cursor) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_cursor_prev(cursor) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_cursor_seek_for_prev(cursor, T("d")) == PMTREE_OK && is_on(cursor, "c"));
  EXPECT(pmtree_cursor_prev(cursor) == PMTREE_OK && is_on(cursor, "a"));
  EXPECT(pmtree_cursor_seek_last(cursor) == PMTREE_OK && is_on(cursor, "e"));
  EXPECT(pmtree_cursor_seek_first(cursor) == PMTREE_OK && is_on(cursor, "a"));
  pmtree_cursor_destroy(cursor);
  EXPECT_OK(pmtree_close(index));
}

static void the_last_write_of_a_batch_wins(void) {
  pmtree_index* index = store_of("batches", "ab");
  pmtree_batch* batch = NULL;
  EXPECT_OK(pmtree_batch_create(&batch));
  EXPECT_OK(pmtree_batch_put(batch, T("c"), T("1")));
  EXPECT_OK(pmtree_batch_put(batch, T("c"), T("2")));
  EXPECT_OK(pmtree_batch_erase(batch, T("a")));
  EXPECT(holds(index, "a", "a"));
  EXPECT_OK(pmtree_apply(index, batch));
  pmtree_batch_destroy(batch);
  EXPECT(size_of(index) == 2 && holds(index, "b", "b") && holds(index, "c", "2"));
  EXPECT_OK(pmtree_close(index));
}

static void a_backup_is_whole_and_sound(void) {
  pmtree_index* index = store_of("original", "abc");
  EXPECT_OK(pmtree_backup(index, "copy"));
  pmtree_index* copy = store_of("copy", "");
  EXPECT(holds(copy, "b", "b"));
  EXPECT_OK(pmtree_check(copy, NULL, NULL));
  pmtree_stats stats = {.struct_size = sizeof stats};
  EXPECT_OK(pmtree_get_stats(copy, &stats));
  EXPECT(stats.entries == 3 && stats.used_bytes > 0 && stats.used_bytes <= stats.file_bytes);
  EXPECT(stats.numa_nodes >= 1 && stats.numa_used_bytes[0] <= stats.used_bytes);
  EXPECT_OK(pmtree_close(copy));
  EXPECT_OK(pmtree_close(index));
}

static void options_take_effect(void) {
  pmtree_index* index = NULL;
  pmtree_options options = fast_options();
  options.must_exist = 1;
  EXPECT(pmtree_open("options", &options, &index) == PMTREE_ERROR_NOT_FOUND);
  EXPECT(strstr(pmtree_last_error(), "options") != NULL);

  options = fast_options();
  options.durability = PMTREE_DURABILITY_ADR;
  options.emulate_pmem = 1;
  options.max_bytes = 16 << 20;
  EXPECT_OK(pmtree_open("options", &options, &index));
  pmtree_durability durability = PMTREE_DURABILITY_AUTOMATIC;
  EXPECT(pmtree_get_durability(index, &durability) == PMTREE_OK && durability == PMTREE_DURABILITY_ADR);
  void* large = calloc(1, 32 << 20);
  EXPECT(pmtree_put(index, T("k"), (pmtree_bytes){large, 32 << 20}) == PMTREE_ERROR_NO_SPACE);
  free(large);

  pmtree_index* second = index;
  EXPECT(pmtree_open("options", NULL, &second) == PMTREE_ERROR_LOCKED && second == NULL);
  EXPECT_OK(pmtree_close(index));
}

static void stats_show_the_write_buffer(void) {
  pmtree_options options = fast_options();
  options.durability = PMTREE_DURABILITY_DEFERRED;
  options.write_buffer_bytes = 64 << 10;
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_open("buffered", &options, &index));
  EXPECT_OK(pmtree_put(index, T("k"), T("v")));
  pmtree_stats stats = {.struct_size = sizeof stats};
  EXPECT_OK(pmtree_get_stats(index, &stats));
  EXPECT(stats.buffer_bytes > 0 && stats.log_bytes == 1024);
  EXPECT_OK(pmtree_close(index));
}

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
  static const char* const kNames[] = {"value_differs", "key_present",      "key_absent",  "ok",      "not_found",
                                       "locked",        "type_mismatch",    "unsupported", "corrupt", "too_large",
                                       "no_space",      "invalid_argument", "io",          "closed",  "no_memory",
                                       "unexpected",    "unknown"};
  for (int status = PMTREE_VALUE_DIFFERS; status <= PMTREE_ERROR_UNEXPECTED + 1; ++status) {
    EXPECT(strcmp(pmtree_status_name((pmtree_status)status), kNames[status - PMTREE_VALUE_DIFFERS]) == 0);
  }
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

int main(void) {
  char scratch[] = "c_api_test.XXXXXX";
  if (mkdtemp(scratch) == NULL || chdir(scratch) != 0) return 2;

  single_keys_survive_reopening();
  keys_and_values_are_any_bytes();
  ranges_are_scanned_and_erased();
  cursors_move_both_ways();
  the_last_write_of_a_batch_wins();
  a_backup_is_whole_and_sound();
  options_take_effect();
  stats_show_the_write_buffer();
  newer_options_work_until_one_is_set();
  bad_arguments_are_refused();
  each_thread_has_its_own_last_error();
  every_status_has_its_name();

  EXPECT(chdir("..") == 0 && nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
  return failures == 0 ? 0 : 1;
}
