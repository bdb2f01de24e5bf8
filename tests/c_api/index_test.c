// One live index: its keys, scans, cursors, batches, bulk loads and options.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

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

static void a_batch_is_counted_and_cleared(void) {
  pmtree_index* index = store_of("cleared", "a");
  pmtree_batch* batch = NULL;
  size_t size = 0;
  EXPECT_OK(pmtree_batch_create(&batch));
  EXPECT_OK(pmtree_batch_erase(batch, T("a")));
  EXPECT_OK(pmtree_batch_put(batch, T("b"), T("1")));
  EXPECT(pmtree_batch_size(batch, &size) == PMTREE_OK && size == 2);
  EXPECT_OK(pmtree_batch_clear(batch));
  EXPECT(pmtree_batch_size(batch, &size) == PMTREE_OK && size == 0);
  EXPECT_OK(pmtree_batch_put(batch, T("c"), T("2")));
  EXPECT_OK(pmtree_apply(index, batch));
  pmtree_batch_destroy(batch);
  EXPECT(has_keys(index, "a c "));
  EXPECT_OK(pmtree_erase_blind(index, T("a")));
  EXPECT_OK(pmtree_erase_blind(index, T("a")));
  EXPECT(has_keys(index, "c "));
  EXPECT_OK(pmtree_close(index));
}

static void get_many_tells_absent_from_empty(void) {
  enum { kCount = 99 };  // Several of the groups that are looked up together.
  pmtree_index* index = store_of("many", "a");
  EXPECT_OK(pmtree_put(index, T("empty"), T("")));
  pmtree_bytes keys[kCount];
  for (int at = 0; at < kCount; ++at) keys[at] = T(at % 3 == 0 ? "a" : at % 3 == 1 ? "absent" : "empty");
  pmtree_bytes* values = NULL;
  EXPECT_OK(pmtree_get_many(index, NULL, 0, &values));
  pmtree_free(values);
  EXPECT_OK(pmtree_get_many(index, keys, kCount, &values));
  EXPECT_OK(pmtree_close(index));
  for (int at = 0; at < kCount; at += 3) {
    EXPECT(values[at].size == 1 && strcmp(values[at].data, "a") == 0);
    EXPECT(values[at + 1].size == 0 && values[at + 1].data == NULL);
    EXPECT(values[at + 2].size == 0 && values[at + 2].data != NULL && strcmp(values[at + 2].data, "") == 0);
  }
  pmtree_free(values);
}

static bool is_at(void* place, pmtree_bytes key, pmtree_bytes value) {
  pmtree_bytes* expected = place;
  EXPECT(equals(key, "large") && value.data == expected->data && value.size == expected->size);
  expected->size = 0;
  return true;
}

// Two copies could not have the same address while both are in use.
static void a_large_value_is_read_in_place(void) {
  static const char kLarge[100000] = "first bytes";
  pmtree_index* index = store_of("in place", "");
  EXPECT_OK(pmtree_put(index, T("large"), (pmtree_bytes){kLarge, sizeof kLarge}));
  pmtree_cursor* cursor = NULL;
  pmtree_bytes value = {NULL, 0};
  EXPECT_OK(pmtree_cursor_create(index, &cursor));
  EXPECT_OK(pmtree_cursor_seek_first(cursor));
  EXPECT_OK(pmtree_cursor_get(cursor, NULL, &value));
  pmtree_bytes unvisited = value;
  EXPECT(pmtree_read(index, T("absent"), is_at, &unvisited) == PMTREE_KEY_ABSENT && unvisited.size == sizeof kLarge);
  EXPECT(pmtree_read(index, T("large"), is_at, &unvisited) == PMTREE_OK && unvisited.size == 0);
  EXPECT_OK(pmtree_close(index));
  EXPECT(value.size == sizeof kLarge && memcmp(value.data, kLarge, sizeof kLarge) == 0);
  pmtree_cursor_destroy(cursor);
}

typedef struct Numbers {
  int next;
  int end;
  int step;
  pmtree_status at_end;
  char digits[16];
} Numbers;

static pmtree_status next_number(void* context, pmtree_bytes* key, pmtree_bytes* value) {
  Numbers* numbers = context;
  if (numbers->next == numbers->end) return numbers->at_end;
  snprintf(numbers->digits, sizeof numbers->digits, "%06d", numbers->next);
  numbers->next += numbers->step;
  *key = *value = T(numbers->digits);
  return PMTREE_OK;
}

static pmtree_status load(pmtree_index* index, int first, int end, pmtree_status at_end) {
  Numbers numbers = {first, end, first < end ? 1 : -1, at_end, ""};
  return pmtree_bulk_load(index, next_number, &numbers);
}

static void a_bulk_load_is_whole_or_undone(void) {
  pmtree_index* index = store_of("loaded", "");
  EXPECT(load(index, 0, 50000, PMTREE_ERROR_ABORTED) == PMTREE_ERROR_ABORTED && size_of(index) == 0);
  EXPECT(strstr(pmtree_last_error(), "callback returned aborted") != NULL);
  EXPECT(load(index, 0, 3, PMTREE_KEY_PRESENT) == PMTREE_KEY_PRESENT && size_of(index) == 0);
  EXPECT(load(index, 3, 0, PMTREE_KEY_ABSENT) == PMTREE_ERROR_INVALID_ARGUMENT && size_of(index) == 0);
  EXPECT(load(index, 0, 0, PMTREE_KEY_ABSENT) == PMTREE_OK && size_of(index) == 0);
  EXPECT(load(index, 0, 5000, PMTREE_KEY_ABSENT) == PMTREE_OK && size_of(index) == 5000);
  EXPECT(holds(index, "000000", "000000") && holds(index, "004999", "004999"));
  EXPECT(load(index, 6000, 6001, PMTREE_KEY_ABSENT) == PMTREE_ERROR_INVALID_ARGUMENT && size_of(index) == 5000);
  EXPECT_OK(pmtree_check(index, NULL, NULL));
  EXPECT_OK(pmtree_close(index));
}

void test_index(void) {
  single_keys_survive_reopening();
  keys_and_values_are_any_bytes();
  ranges_are_scanned_and_erased();
  cursors_move_both_ways();
  the_last_write_of_a_batch_wins();
  a_backup_is_whole_and_sound();
  options_take_effect();
  stats_show_the_write_buffer();
  a_batch_is_counted_and_cleared();
  get_many_tells_absent_from_empty();
  a_large_value_is_read_in_place();
  a_bulk_load_is_whole_or_undone();
}
