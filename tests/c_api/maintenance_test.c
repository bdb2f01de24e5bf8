// A whole store: its statistics, backup, compaction, check and salvage.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static pmtree_stats stats_of(const pmtree_store* store) {
  pmtree_stats stats = {.struct_size = sizeof stats};
  EXPECT_OK(pmtree_store_get_stats(store, &stats));
  return stats;
}

static void a_backup_has_every_index(void) {
  pmtree_store* store = open_store("two");
  EXPECT_OK(pmtree_close(index_of(store, "first", "ab")));
  EXPECT_OK(pmtree_close(index_of(store, "second", "c")));
  pmtree_durability durability = PMTREE_DURABILITY_AUTOMATIC;
  EXPECT(pmtree_store_get_durability(store, &durability) == PMTREE_OK && durability == PMTREE_DURABILITY_PROCESS);
  EXPECT_OK(pmtree_store_backup(store, "two again"));
  EXPECT_OK(pmtree_store_close(store));

  store = open_store("two again");
  uint64_t leaked_bytes = 1;
  EXPECT(pmtree_store_check(store, NULL, NULL, &leaked_bytes) == PMTREE_OK && leaked_bytes == 0);
  EXPECT(stats_of(store).entries == 3);
  EXPECT_OK(pmtree_store_close(store));
}

static void compaction_gives_space_back(void) {
  static const char kLarge[1 << 20] = {0};
  pmtree_store* store = open_store("compacted");
  pmtree_index* index = index_of(store, "index", "a");
  for (int count = 0; count < 40; ++count) {
    const char key = (char)('0' + count);
    EXPECT_OK(pmtree_put(index, (pmtree_bytes){&key, 1}, (pmtree_bytes){kLarge, sizeof kLarge}));
  }
  EXPECT_OK(pmtree_erase_range(index, T(""), T("a"), NULL));
  const uint64_t before = stats_of(store).file_bytes;
  EXPECT_OK(pmtree_store_compact(store));
  EXPECT(stats_of(store).file_bytes < before && has_keys(index, "a "));
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_store_close(store));
}

// Changes the byte after the first run of 500 `filler`s in the file.
static void damage_value(const char* path, char filler) {
  FILE* file = fopen(path, "r+b");
  EXPECT(file != NULL);
  if (file == NULL) return;
  int run = 0;
  for (int byte = 0; run < 500 && (byte = getc(file)) != EOF;) run = byte == filler ? run + 1 : 0;
  EXPECT(run == 500 && fseek(file, 0, SEEK_CUR) == 0 && putc(0, file) != EOF);
  EXPECT(fclose(file) == 0);
}

static void count_problem(void* count, const char* problem) {
  EXPECT(strstr(problem, "pool-0000") != NULL);
  ++*(uint64_t*)count;
}

static void damage_is_reported_and_the_rest_salvaged(void) {
  char large[1000];
  memset(large, 'x', sizeof large);
  pmtree_index* index = store_of("damaged", "ac");
  EXPECT_OK(pmtree_put(index, T("b"), (pmtree_bytes){large, sizeof large}));
  pmtree_salvage_counts counts = {.struct_size = sizeof counts};
  EXPECT(pmtree_salvage("damaged", "whole", NULL, NULL, NULL, &counts) == PMTREE_ERROR_LOCKED);
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_salvage("damaged", "whole", NULL, NULL, NULL, &counts));
  EXPECT(counts.records == 3 && counts.doubtful_records == 0 && counts.problems == 0);
  damage_value("damaged/pool-0000", 'x');

  const pmtree_options options = {.struct_size = sizeof options, .read_only = 1};
  pmtree_store* store = NULL;
  EXPECT_OK(pmtree_store_open("damaged", &options, &store));
  uint64_t reported = 0;
  EXPECT(pmtree_store_check(store, count_problem, &reported, NULL) == PMTREE_ERROR_CORRUPT && reported > 0);
  EXPECT_OK(pmtree_store_close(store));

  // The keys alone can still be read. An iterator that has met the damage never claims to have ended.
  index = store_of("damaged", "");
  pmtree_iterator* iterator = NULL;
  EXPECT_OK(pmtree_iterate_prefix(index, T(""), PMTREE_ITERATE_KEYS_ONLY, &iterator));
  EXPECT(gives(iterator, "a b c "));
  EXPECT_OK(pmtree_iterate_prefix(index, T(""), 0, &iterator));
  EXPECT_OK(pmtree_iterator_next(iterator, NULL, NULL));
  for (int call = 0; call < 2; ++call) EXPECT(pmtree_iterator_next(iterator, NULL, NULL) == PMTREE_ERROR_CORRUPT);
  pmtree_iterator_destroy(iterator);
  EXPECT_OK(pmtree_close(index));

  reported = 0;
  EXPECT_OK(pmtree_salvage("damaged", "salvaged", NULL, count_problem, &reported, &counts));
  EXPECT(counts.records - counts.doubtful_records == 2 && counts.problems == reported && reported > 0);
  index = store_of("salvaged", "");
  EXPECT(holds(index, "a", "a") && holds(index, "c", "c"));
  EXPECT_OK(pmtree_close(index));
}

void test_maintenance(void) {
  a_backup_has_every_index();
  compaction_gives_space_back();
  damage_is_reported_and_the_rest_salvaged();
}
