// Named indexes, who owns a store, handles that outlive theirs, and read-only opens.

#include <string.h>
#include <unistd.h>

#include "support.h"

static void indexes_are_named_listed_and_dropped(void) {
  pmtree_store* store = open_store("named");
  pmtree_bytes* names = NULL;
  size_t count = 1;
  EXPECT(pmtree_store_names(store, &names, &count) == PMTREE_OK && count == 0);
  pmtree_free(names);

  static const char kLong[256] = {0};
  pmtree_index* index = NULL;
  EXPECT(pmtree_store_index(store, (pmtree_bytes){kLong, 256}, &index) == PMTREE_ERROR_TOO_LARGE);
  EXPECT_OK(pmtree_store_index(store, (pmtree_bytes){"a\0b", 3}, &index));
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_close(index_of(store, "kept", "ab")));
  EXPECT_OK(pmtree_close(index_of(store, "", "c")));
  index = index_of(store, "gone", "d");
  EXPECT_OK(pmtree_store_drop(store, T("gone")));
  EXPECT(pmtree_store_drop(store, T("gone")) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_contains(index, T("d")) == PMTREE_ERROR_CLOSED);
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_store_close(store));

  pmtree_options options = fast_options();
  options.must_exist = 1;
  EXPECT_OK(pmtree_store_open("named", &options, &store));
  EXPECT(pmtree_store_index(store, T("gone"), &index) == PMTREE_ERROR_NOT_FOUND);
  index = index_of(store, "kept", "");
  EXPECT(has_keys(index, "a b "));
  EXPECT_OK(pmtree_close(index));
  EXPECT(pmtree_store_names(store, &names, &count) == PMTREE_OK && count == 3);
  EXPECT_OK(pmtree_store_close(store));
  EXPECT(equals(names[0], "") && names[1].size == 3 && memcmp(names[1].data, "a\0b", 4) == 0);
  EXPECT(equals(names[2], "kept"));
  pmtree_free(names);

  index = store_of("named", "");
  EXPECT(has_keys(index, "c "));
  EXPECT_OK(pmtree_close(index));
}

static void only_the_opener_closes_the_store(void) {
  pmtree_index* owner = store_of("owned", "a");
  pmtree_store* store = NULL;
  EXPECT_OK(pmtree_index_store(owner, &store));
  pmtree_index* other = index_of(store, "other", "b");
  EXPECT_OK(pmtree_store_close(store));
  EXPECT(holds(owner, "a", "a") && holds(other, "b", "b"));

  EXPECT_OK(pmtree_index_store(owner, &store));
  EXPECT_OK(pmtree_close(other));
  EXPECT_OK(pmtree_store_sync(store));
  EXPECT_OK(pmtree_close(owner));
  EXPECT(pmtree_store_sync(store) == PMTREE_ERROR_CLOSED);
  EXPECT_OK(pmtree_store_close(open_store("owned")));
  EXPECT_OK(pmtree_store_close(store));
}

#define EXPECT_CLOSED(call) EXPECT((call) == PMTREE_ERROR_CLOSED)

static void every_handle_may_outlive_its_store(void) {
  pmtree_store* store = open_store("outlived");
  pmtree_index* handles[3] = {index_of(store, "index", "ab"), NULL, NULL};
  pmtree_snapshot* snapshot = NULL;
  pmtree_transaction* transaction = NULL;
  EXPECT_OK(pmtree_snapshot_create(store, &snapshot));
  EXPECT_OK(pmtree_transaction_begin(store, &transaction));
  EXPECT_OK(pmtree_index_at(handles[0], snapshot, &handles[1]));
  EXPECT_OK(pmtree_index_in(handles[0], transaction, &handles[2]));
  EXPECT_OK(pmtree_put(handles[2], T("uncommitted"), T("")));
  pmtree_cursor* cursors[3];
  pmtree_iterator* iterators[3];
  for (int kind = 0; kind < 3; ++kind) {
    EXPECT_OK(pmtree_cursor_create(handles[kind], &cursors[kind]));
    EXPECT_OK(pmtree_cursor_seek_first(cursors[kind]));
    EXPECT_OK(pmtree_iterate_prefix(handles[kind], T(""), 0, &iterators[kind]));
    EXPECT_OK(pmtree_iterator_next(iterators[kind], NULL, NULL));
  }
  EXPECT_OK(pmtree_store_close(store));

  pmtree_index* view = NULL;
  EXPECT_CLOSED(pmtree_index_store(handles[0], &store));
  EXPECT_CLOSED(pmtree_index_at(handles[0], snapshot, &view));
  EXPECT_CLOSED(pmtree_index_in(handles[0], transaction, &view));
  EXPECT_CLOSED(pmtree_put(handles[0], T("k"), T("v")));
  EXPECT_CLOSED(pmtree_put(handles[2], T("k"), T("v")));
  EXPECT_CLOSED(pmtree_transaction_commit(transaction));

  store = open_store("outlived");
  pmtree_index* reopened = index_of(store, "index", "");
  EXPECT(has_keys(reopened, "a b "));
  EXPECT_CLOSED(pmtree_index_at(reopened, snapshot, &view));
  EXPECT_CLOSED(pmtree_index_in(reopened, transaction, &view));
  EXPECT_OK(pmtree_store_close(store));
  EXPECT_OK(pmtree_close(reopened));

  pmtree_transaction_destroy(transaction);
  pmtree_snapshot_destroy(snapshot);
  for (int kind = 0; kind < 3; ++kind) {
    pmtree_iterator* iterator = NULL;
    EXPECT_CLOSED(pmtree_contains(handles[kind], T("a")));
    EXPECT_CLOSED(pmtree_iterate_prefix(handles[kind], T(""), 0, &iterator));
    EXPECT_OK(pmtree_close(handles[kind]));
    EXPECT_CLOSED(pmtree_cursor_next(cursors[kind]));
    EXPECT_CLOSED(pmtree_iterator_next(iterators[kind], NULL, NULL));
    pmtree_cursor_destroy(cursors[kind]);
    pmtree_iterator_destroy(iterators[kind]);
  }
}

static void a_reader_follows_the_writer_and_writes_nothing(void) {
  const pmtree_options options = {.struct_size = sizeof options, .read_only = 1};
  pmtree_store* store = NULL;
  EXPECT(pmtree_store_open("read", &options, &store) == PMTREE_ERROR_NOT_FOUND && access("read", F_OK) != 0);

  pmtree_index* writer = store_of("read", "a");
  pmtree_index* reader = NULL;
  EXPECT_OK(pmtree_open("read", &options, &reader));
  EXPECT_OK(pmtree_store_open("read", &options, &store));
  EXPECT_OK(pmtree_put(writer, T("b"), T("later")));
  EXPECT(holds(reader, "b", "later"));
  EXPECT(pmtree_put(reader, T("c"), T("")) == PMTREE_ERROR_READ_ONLY);
  EXPECT(pmtree_store_drop(store, T("")) == PMTREE_ERROR_READ_ONLY);
  pmtree_index* missing = NULL;
  EXPECT(pmtree_store_index(store, T("missing"), &missing) == PMTREE_ERROR_NOT_FOUND);
  pmtree_snapshot* snapshot = NULL;
  EXPECT(pmtree_snapshot_create(store, &snapshot) == PMTREE_ERROR_UNSUPPORTED);
  EXPECT(has_keys(writer, "a b "));
  EXPECT_OK(pmtree_close(writer));
  EXPECT_OK(pmtree_snapshot_create(store, &snapshot));
  pmtree_snapshot_destroy(snapshot);
  EXPECT_OK(pmtree_close(reader));
  EXPECT_OK(pmtree_store_close(store));
}

void test_stores(void) {
  indexes_are_named_listed_and_dropped();
  only_the_opener_closes_the_store();
  every_handle_may_outlive_its_store();
  a_reader_follows_the_writer_and_writes_nothing();
}
