// Ranges and prefixes, in both directions, of each kind of index handle.

#include "support.h"

static pmtree_iterator* range(const pmtree_index* index, const char* from, const char* to, uint32_t flags) {
  const pmtree_bytes end = T(to);
  pmtree_iterator* iterator = NULL;
  EXPECT_OK(pmtree_iterate_range(index, T(from), to != NULL ? &end : NULL, flags, &iterator));
  return iterator;
}

static pmtree_iterator* prefix(const pmtree_index* index, const char* start, uint32_t flags) {
  pmtree_iterator* iterator = NULL;
  EXPECT_OK(pmtree_iterate_prefix(index, T(start), flags, &iterator));
  return iterator;
}

static void expect_bounds_kept(const pmtree_index* index, uint32_t flags) {
  const uint32_t reversed = flags | PMTREE_ITERATE_REVERSED;
  EXPECT(gives(range(index, "b", "c", flags), "b ba b\xff "));
  EXPECT(gives(range(index, "b", "c", reversed), "b\xff ba b "));
  EXPECT(gives(range(index, "bb", NULL, flags), "b\xff c \xff \xff\xff "));
  EXPECT(gives(range(index, "bb", NULL, reversed), "\xff\xff \xff c b\xff "));
  EXPECT(gives(range(index, "", "", flags), ""));
  EXPECT(gives(range(index, "c", "b", flags), "") && gives(range(index, "c", "b", reversed), ""));
  EXPECT(gives(prefix(index, "b", flags), "b ba b\xff "));
  EXPECT(gives(prefix(index, "b\xff", reversed), "b\xff "));
  EXPECT(gives(prefix(index, "\xff", reversed), "\xff\xff \xff "));
  EXPECT(gives(prefix(index, "bb", flags), ""));
  EXPECT(gives(prefix(index, "", flags), "a b ba b\xff c \xff \xff\xff "));

  pmtree_iterator* iterator = prefix(index, "ba", flags);
  pmtree_bytes value = T("unset");
  EXPECT(pmtree_iterator_next(iterator, NULL, &value) == PMTREE_OK && equals(value, flags == 0 ? "value" : ""));
  pmtree_iterator_destroy(iterator);
}

static void every_kind_of_handle_keeps_the_bounds(void) {
  pmtree_store* store = open_store("bounds");
  pmtree_index* handles[3] = {index_of(store, "keys", "abc\xff"), NULL, NULL};
  EXPECT_OK(pmtree_put(handles[0], T("ba"), T("value")));
  EXPECT_OK(pmtree_put(handles[0], T("b\xff"), T("")));
  EXPECT_OK(pmtree_put(handles[0], T("\xff\xff"), T("")));
  pmtree_snapshot* snapshot = NULL;
  pmtree_transaction* transaction = NULL;
  EXPECT_OK(pmtree_snapshot_create(store, &snapshot));
  EXPECT_OK(pmtree_transaction_begin(store, &transaction));
  EXPECT_OK(pmtree_index_at(handles[0], snapshot, &handles[1]));
  EXPECT_OK(pmtree_index_in(handles[0], transaction, &handles[2]));
  for (int kind = 0; kind < 3; ++kind) {
    expect_bounds_kept(handles[kind], 0);
    expect_bounds_kept(handles[kind], PMTREE_ITERATE_KEYS_ONLY);
    if (kind == 0) EXPECT_OK(pmtree_put(handles[0], T("bb"), T("too late for the views")));
    EXPECT_OK(pmtree_close(handles[kind]));
  }
  pmtree_transaction_destroy(transaction);
  pmtree_snapshot_destroy(snapshot);
  EXPECT_OK(pmtree_store_close(store));
}

static void an_iterator_copies_its_bounds_and_sees_writes(void) {
  pmtree_index* index = store_of("iterating", "ace");
  char end[] = "e";
  pmtree_iterator* iterator = range(index, "", end, 0);
  end[0] = 'z';
  EXPECT_OK(pmtree_iterator_next(iterator, NULL, NULL));
  EXPECT_OK(pmtree_put(index, T("b"), T("")));
  EXPECT(gives(iterator, "b c "));
  EXPECT(pmtree_iterate_prefix(index, T(""), 4, &iterator) == PMTREE_ERROR_UNSUPPORTED && iterator == NULL);
  EXPECT_OK(pmtree_close(index));
}

void test_iterators(void) {
  every_kind_of_handle_keeps_the_bounds();
  an_iterator_copies_its_bounds_and_sees_writes();
}
