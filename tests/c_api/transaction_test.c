// Snapshots, transactions, and their views.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static pmtree_index* view_now(const pmtree_store* store, const pmtree_index* index) {
  pmtree_snapshot* snapshot = NULL;
  pmtree_index* view = NULL;
  EXPECT_OK(pmtree_snapshot_create(store, &snapshot));
  EXPECT_OK(pmtree_index_at(index, snapshot, &view));
  pmtree_snapshot_destroy(snapshot);
  return view;
}

static pmtree_transaction* begin(pmtree_store* store) {
  pmtree_transaction* transaction = NULL;
  EXPECT_OK(pmtree_transaction_begin(store, &transaction));
  return transaction;
}

static pmtree_index* in(pmtree_index* index, pmtree_transaction* transaction) {
  pmtree_index* view = NULL;
  EXPECT_OK(pmtree_index_in(index, transaction, &view));
  return view;
}

static bool append_value(void* text, pmtree_bytes key, pmtree_bytes value) {
  (void)key;
  strncat(text, value.data, value.size);
  return true;
}

// Every way of reading finds a and b, with themselves as values, and no c.
static void expect_a_and_b(const pmtree_index* view) {
  EXPECT(holds(view, "a", "a") && has_keys(view, "a b "));
  EXPECT(pmtree_contains(view, T("b")) == PMTREE_OK && pmtree_contains(view, T("c")) == PMTREE_KEY_ABSENT);
  char seen[16] = "";
  EXPECT_OK(pmtree_read(view, T("b"), append_value, seen));
  EXPECT_OK(pmtree_scan(view, T(""), 3, append_value, seen, NULL));
  EXPECT(strcmp(seen, "bab") == 0);

  const pmtree_bytes keys[] = {T("c"), T("b"), T("a")};
  pmtree_bytes* values = NULL;
  EXPECT_OK(pmtree_get_many(view, keys, 3, &values));
  EXPECT(values[0].data == NULL && equals(values[1], "b") && equals(values[2], "a"));
  pmtree_free(values);

  pmtree_cursor* cursor = NULL;
  pmtree_bytes value = {NULL, 0};
  EXPECT_OK(pmtree_cursor_create(view, &cursor));
  EXPECT(pmtree_cursor_seek_last(cursor) == PMTREE_OK && pmtree_cursor_prev(cursor) == PMTREE_OK);
  EXPECT(pmtree_cursor_get(cursor, NULL, &value) == PMTREE_OK && equals(value, "a"));
  pmtree_cursor_destroy(cursor);
}

static void expect_live_calls_refused(pmtree_index* view) {
  uint64_t size = 0;
  pmtree_store* store = NULL;
  pmtree_batch* batch = NULL;
  EXPECT_OK(pmtree_batch_create(&batch));
  EXPECT(pmtree_apply(view, batch) == PMTREE_ERROR_INVALID_ARGUMENT);
  pmtree_batch_destroy(batch);
  EXPECT(pmtree_size(view, &size) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_index_store(view, &store) == PMTREE_ERROR_INVALID_ARGUMENT);
  EXPECT(pmtree_backup(view, "nowhere") == PMTREE_ERROR_INVALID_ARGUMENT);
}

static void a_snapshot_keeps_its_instant(void) {
  pmtree_store* store = open_store("snapshot");
  pmtree_index* index = index_of(store, "index", "ab");
  pmtree_index* view = view_now(store, index);
  EXPECT_OK(pmtree_put(index, T("a"), T("new")));
  EXPECT_OK(pmtree_erase(index, T("b")));
  EXPECT_OK(pmtree_put(index, T("c"), T("new")));
  EXPECT(pmtree_put(view, T("d"), T("")) == PMTREE_ERROR_READ_ONLY);
  EXPECT(pmtree_erase_range(view, T("a"), T("z"), NULL) == PMTREE_ERROR_READ_ONLY);
  expect_live_calls_refused(view);
  EXPECT(has_keys(index, "a c "));
  EXPECT_OK(pmtree_close(index));
  expect_a_and_b(view);

  pmtree_stats stats = {.struct_size = sizeof stats};
  EXPECT(pmtree_store_get_stats(store, &stats) == PMTREE_OK && stats.snapshots == 1 && stats.history_bytes > 0);
  EXPECT_OK(pmtree_close(view));
  EXPECT(pmtree_store_get_stats(store, &stats) == PMTREE_OK && stats.snapshots == 0);

  pmtree_index* stranger = store_of("stranger", "");
  pmtree_snapshot* snapshot = NULL;
  EXPECT_OK(pmtree_snapshot_create(store, &snapshot));
  EXPECT(pmtree_index_at(stranger, snapshot, &view) == PMTREE_ERROR_INVALID_ARGUMENT);
  pmtree_snapshot_destroy(snapshot);
  EXPECT_OK(pmtree_close(stranger));
  EXPECT_OK(pmtree_store_close(store));
}

static void a_transaction_sees_its_writes_and_commits_them_together(void) {
  pmtree_store* store = open_store("commit");
  pmtree_index* first = index_of(store, "first", "acde");
  pmtree_index* second = index_of(store, "second", "");
  pmtree_transaction* transaction = begin(store);
  pmtree_index* view = in(second, transaction);
  EXPECT_OK(pmtree_put(view, T("k"), T("v")));
  EXPECT_OK(pmtree_close(view));

  view = in(first, transaction);
  size_t erased = 0;
  EXPECT(pmtree_update(view, T("b"), T("0")) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_compare_exchange(view, T("b"), T(""), T("0")) == PMTREE_VALUE_DIFFERS);
  EXPECT_OK(pmtree_insert(view, T("b"), T("1")));
  EXPECT(pmtree_insert(view, T("b"), T("0")) == PMTREE_KEY_PRESENT);
  EXPECT_OK(pmtree_update(view, T("b"), T("2")));
  EXPECT_OK(pmtree_compare_exchange(view, T("b"), T("2"), T("b")));
  EXPECT(pmtree_compare_exchange(view, T("b"), T("2"), T("0")) == PMTREE_VALUE_DIFFERS);
  EXPECT_OK(pmtree_erase(view, T("c")));
  EXPECT(pmtree_erase(view, T("c")) == PMTREE_KEY_ABSENT);
  EXPECT(pmtree_erase_range(view, T("c"), T("z"), &erased) == PMTREE_OK && erased == 2);
  expect_a_and_b(view);
  expect_live_calls_refused(view);
  EXPECT(has_keys(first, "a c d e ") && has_keys(second, ""));

  EXPECT_OK(pmtree_transaction_commit(transaction));
  expect_a_and_b(first);
  EXPECT(holds(second, "k", "v"));
  EXPECT(pmtree_transaction_commit(transaction) == PMTREE_ERROR_CLOSED);
  pmtree_transaction_destroy(transaction);
  EXPECT_OK(pmtree_close(first));
  EXPECT_OK(pmtree_close(second));
  EXPECT(pmtree_put(view, T("late"), T("")) == PMTREE_ERROR_CLOSED);
  EXPECT_OK(pmtree_store_close(store));
  EXPECT(pmtree_contains(view, T("a")) == PMTREE_ERROR_CLOSED);
  EXPECT_OK(pmtree_close(view));
}

static void rollback_and_destruction_change_nothing(void) {
  pmtree_store* store = open_store("rollback");
  pmtree_index* index = index_of(store, "index", "");
  for (int rolls_back = 0; rolls_back < 2; ++rolls_back) {
    pmtree_transaction* transaction = begin(store);
    pmtree_index* view = in(index, transaction);
    EXPECT_OK(pmtree_put(view, T("k"), T("v")));
    if (rolls_back) {
      EXPECT_OK(pmtree_transaction_rollback(transaction));
      EXPECT(pmtree_transaction_commit(transaction) == PMTREE_ERROR_CLOSED);
    }
    pmtree_transaction_destroy(transaction);
    EXPECT(pmtree_contains(view, T("k")) == PMTREE_ERROR_CLOSED && size_of(index) == 0);
    EXPECT_OK(pmtree_close(view));
  }
  EXPECT_OK(pmtree_close(index));
  EXPECT_OK(pmtree_store_close(store));
}

static void an_erase_conflicts_only_if_it_says_what_it_found(void) {
  enum { kErase, kCountedRange, kBlindErase, kUncountedRange };
  pmtree_store* store = open_store("conflict");
  for (int way = kErase; way <= kUncountedRange; ++way) {
    pmtree_index* index = index_of(store, "index", "k");
    pmtree_transaction* transaction = begin(store);
    pmtree_index* view = in(index, transaction);
    size_t erased = 0;
    EXPECT_OK(way == kErase        ? pmtree_erase(view, T("k"))
              : way == kBlindErase ? pmtree_erase_blind(view, T("k"))
                                   : pmtree_erase_range(view, T("a"), T("z"), way == kCountedRange ? &erased : NULL));
    EXPECT_OK(pmtree_put(index, T("k"), T("rival")));
    const bool has_read = way < kBlindErase;
    EXPECT(pmtree_transaction_commit(transaction) == (has_read ? PMTREE_ERROR_CONFLICT : PMTREE_OK));
    EXPECT(has_keys(index, has_read ? "k " : ""));
    pmtree_transaction_destroy(transaction);
    EXPECT_OK(pmtree_close(view));
    EXPECT_OK(pmtree_close(index));
  }
  EXPECT_OK(pmtree_store_close(store));
}

typedef struct Script {
  pmtree_index* index;
  enum { kNothing, kCommitItself, kDestroyIt, kFailACall } extra;
  int rivals;  // In so many runs, another writer changes what the body has read.
  pmtree_status result;
  int runs;
} Script;

static pmtree_status follow_script(void* context, pmtree_transaction* transaction) {
  Script* script = context;
  pmtree_index* view = in(script->index, transaction);
  EXPECT_OK(pmtree_insert(view, T("written"), T("")));
  EXPECT_OK(pmtree_contains(view, T("r")));
  EXPECT_OK(pmtree_close(view));
  if (script->runs++ < script->rivals) EXPECT_OK(pmtree_put(script->index, T("r"), T("rival")));
  if (script->extra == kCommitItself) return pmtree_transaction_commit(transaction);
  if (script->extra == kDestroyIt) pmtree_transaction_destroy(transaction);
  if (script->extra == kFailACall) return pmtree_batch_clear(NULL);
  return script->result;
}

static void expect_outcome(pmtree_store* store, Script script, pmtree_status status, int runs) {
  script.index = index_of(store, "index", "r");
  EXPECT(pmtree_transact(store, follow_script, &script) == status && script.runs == runs);
  EXPECT(pmtree_erase(script.index, T("written")) == (status == PMTREE_OK ? PMTREE_OK : PMTREE_KEY_ABSENT));
  EXPECT_OK(pmtree_close(script.index));
}

static void transact_retries_only_its_own_losses(void) {
  pmtree_store* store = open_store("transact");
  expect_outcome(store, (Script){.rivals = 0}, PMTREE_OK, 1);
  expect_outcome(store, (Script){.rivals = 12}, PMTREE_OK, 13);
  expect_outcome(store, (Script){.extra = kCommitItself, .rivals = 2}, PMTREE_OK, 3);
  expect_outcome(store, (Script){.extra = kDestroyIt}, PMTREE_OK, 1);
  expect_outcome(store, (Script){.result = PMTREE_KEY_ABSENT}, PMTREE_KEY_ABSENT, 1);
  expect_outcome(store, (Script){.result = PMTREE_ERROR_ABORTED, .rivals = 1}, PMTREE_ERROR_ABORTED, 1);
  expect_outcome(store, (Script){.result = PMTREE_ERROR_EXPIRED}, PMTREE_ERROR_EXPIRED, 1);
  expect_outcome(store, (Script){.result = PMTREE_ERROR_CONFLICT}, PMTREE_ERROR_CONFLICT, 1);
  EXPECT(strstr(pmtree_last_error(), "callback returned conflict") != NULL);
  expect_outcome(store, (Script){.extra = kFailACall}, PMTREE_ERROR_INVALID_ARGUMENT, 1);
  EXPECT(strstr(pmtree_last_error(), "`batch`") != NULL);
  EXPECT_OK(pmtree_store_close(store));
}

enum { kHistoryBytes = 1 << 20 };

// Each call after the first leaves more old values than the history has room for.
static void overwrite_large_values(pmtree_index* index) {
  static const char kLarge[kHistoryBytes / 4] = {0};
  for (const char* key = "01234567"; *key != '\0'; ++key) {
    EXPECT_OK(pmtree_put(index, (pmtree_bytes){key, 1}, (pmtree_bytes){kLarge, sizeof kLarge}));
  }
}

static pmtree_status expire_at_first(void* context, pmtree_transaction* transaction) {
  Script* script = context;
  pmtree_index* view = in(script->index, transaction);
  if (script->runs++ == 0) overwrite_large_values(script->index);
  const pmtree_status status = pmtree_update(view, T("0"), T("small"));
  EXPECT(status == (script->runs == 1 ? PMTREE_ERROR_EXPIRED : PMTREE_OK));
  EXPECT_OK(pmtree_close(view));
  return status;
}

static void past_history_bytes_snapshots_expire_and_transact_starts_again(void) {
  pmtree_options options = fast_options();
  options.history_bytes = kHistoryBytes;
  pmtree_store* store = NULL;
  EXPECT_OK(pmtree_store_open("expiry", &options, &store));
  Script script = {.index = index_of(store, "index", "")};
  overwrite_large_values(script.index);
  pmtree_index* view = view_now(store, script.index);
  overwrite_large_values(script.index);
  EXPECT(pmtree_contains(view, T("0")) == PMTREE_ERROR_EXPIRED);
  EXPECT_OK(pmtree_close(view));

  EXPECT_OK(pmtree_transact(store, expire_at_first, &script));
  EXPECT(script.runs == 2 && holds(script.index, "0", "small"));
  EXPECT_OK(pmtree_close(script.index));
  EXPECT_OK(pmtree_store_close(store));
}

enum { kThreads = 4, kRounds = 200 };

typedef struct Counters {
  pmtree_store* store;
  pmtree_index* indexes[2];
} Counters;

static long count_in(const pmtree_index* view) {
  char digits[24] = "";
  EXPECT(pmtree_read(view, T("count"), append_value, digits) <= PMTREE_OK);
  return strtol(digits, NULL, 10);
}

static pmtree_status add_one_to_both(void* context, pmtree_transaction* transaction) {
  const Counters* counters = context;
  for (int which = 0; which < 2; ++which) {
    pmtree_index* view = in(counters->indexes[which], transaction);
    char digits[24];
    snprintf(digits, sizeof digits, "%ld", count_in(view) + 1);
    EXPECT_OK(pmtree_put(view, T("count"), T(digits)));
    EXPECT_OK(pmtree_close(view));
  }
  return PMTREE_OK;
}

static void* count_and_compare(void* context) {
  const Counters* counters = context;
  for (int round = 0; round < kRounds; ++round) {
    EXPECT_OK(pmtree_transact(counters->store, add_one_to_both, context));
    pmtree_snapshot* snapshot = NULL;
    EXPECT_OK(pmtree_snapshot_create(counters->store, &snapshot));
    long counts[2];
    for (int which = 0; which < 2; ++which) {
      pmtree_index* view = NULL;
      EXPECT_OK(pmtree_index_at(counters->indexes[which], snapshot, &view));
      counts[which] = count_in(view);
      EXPECT_OK(pmtree_close(view));
    }
    EXPECT(counts[0] == counts[1] && counts[0] > round);
    pmtree_snapshot_destroy(snapshot);
  }
  return NULL;
}

static void threads_that_share_handles_lose_no_update(void) {
  pmtree_store* store = open_store("threads");
  Counters counters = {store, {index_of(store, "first", ""), index_of(store, "second", "")}};
  pthread_t threads[kThreads];
  for (int at = 0; at < kThreads; ++at) EXPECT(pthread_create(&threads[at], NULL, count_and_compare, &counters) == 0);
  for (int at = 0; at < kThreads; ++at) EXPECT(pthread_join(threads[at], NULL) == 0);
  for (int which = 0; which < 2; ++which) {
    EXPECT(count_in(counters.indexes[which]) == (long)kThreads * kRounds);
    EXPECT_OK(pmtree_close(counters.indexes[which]));
  }
  EXPECT_OK(pmtree_store_close(store));
}

void test_transactions(void) {
  a_snapshot_keeps_its_instant();
  a_transaction_sees_its_writes_and_commits_them_together();
  rollback_and_destruction_change_nothing();
  an_erase_conflicts_only_if_it_says_what_it_found();
  transact_retries_only_its_own_losses();
  past_history_bytes_snapshots_expire_and_transact_starts_again();
  threads_that_share_handles_lose_no_update();
}
