#include "support.h"

#include <stdio.h>
#include <string.h>

static int failures = 0;

void expect(bool met, const char* condition, const char* file, int line) {
  if (met) return;
  fprintf(stderr, "%s:%d: expected %s; the last error is \"%s\"\n", file, line, condition, pmtree_last_error());
  ++failures;
}

int failed_expectations(void) { return failures; }

bool equals(pmtree_bytes bytes, const char* text) {
  return bytes.size == strlen(text) && (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}

bool holds(const pmtree_index* index, const char* key, const char* expected) {
  void* value = NULL;
  size_t size = 0;
  const bool same =
      pmtree_get(index, T(key), &value, &size) == PMTREE_OK && size == strlen(expected) && strcmp(value, expected) == 0;
  pmtree_free(value);
  return same;
}

uint64_t size_of(const pmtree_index* index) {
  uint64_t size = 0;
  EXPECT_OK(pmtree_size(index, &size));
  return size;
}

pmtree_options fast_options(void) {
  const pmtree_options options = {.struct_size = sizeof options, .durability = PMTREE_DURABILITY_PROCESS};
  return options;
}

pmtree_store* open_store(const char* dir) {
  const pmtree_options options = fast_options();
  pmtree_store* store = NULL;
  EXPECT_OK(pmtree_store_open(dir, &options, &store));
  return store;
}

static pmtree_index* with_letters(pmtree_index* index, const char* keys) {
  for (; *keys != '\0'; ++keys) {
    const pmtree_bytes letter = {keys, 1};
    EXPECT_OK(pmtree_put(index, letter, letter));
  }
  return index;
}

pmtree_index* store_of(const char* dir, const char* keys) {
  const pmtree_options options = fast_options();
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_open(dir, &options, &index));
  return with_letters(index, keys);
}

pmtree_index* index_of(pmtree_store* store, const char* name, const char* keys) {
  pmtree_index* index = NULL;
  EXPECT_OK(pmtree_store_index(store, T(name), &index));
  return with_letters(index, keys);
}

bool gives(pmtree_iterator* iterator, const char* keys) {
  pmtree_bytes key;
  pmtree_status status;
  while ((status = pmtree_iterator_next(iterator, &key, NULL)) == PMTREE_OK) {
    if (strlen(keys) <= key.size || memcmp(keys, key.data, key.size) != 0 || keys[key.size] != ' ') break;
    keys += key.size + 1;
  }
  const bool ended = status == PMTREE_KEY_ABSENT && pmtree_iterator_next(iterator, NULL, NULL) == PMTREE_KEY_ABSENT;
  pmtree_iterator_destroy(iterator);
  return ended && *keys == '\0';
}

bool has_keys(const pmtree_index* index, const char* keys) {
  pmtree_iterator* iterator = NULL;
  return pmtree_iterate_range(index, T(""), NULL, 0, &iterator) == PMTREE_OK && gives(iterator, keys);
}
