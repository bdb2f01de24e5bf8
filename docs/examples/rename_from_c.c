// Gives a record another key, in a transaction.
//
//   rename_from_c DIR

#include <pmtree.h>
#include <stdio.h>

static pmtree_status rename_draft(void* index, pmtree_transaction* transaction) {
  pmtree_index* view = NULL;
  void* value = NULL;
  size_t size = 0;
  pmtree_status status = pmtree_index_in(index, transaction, &view);
  if (status == PMTREE_OK) status = pmtree_get(view, pmtree_text("draft"), &value, &size);
  if (status == PMTREE_OK) status = pmtree_insert(view, pmtree_text("final"), (pmtree_bytes){value, size});
  if (status == PMTREE_OK) status = pmtree_erase(view, pmtree_text("draft"));
  pmtree_free(value);
  pmtree_close(view);
  return status;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("Usage: rename_from_c DIR\n", stderr);
    return 2;
  }
  pmtree_store* store = NULL;
  pmtree_index* index = NULL;
  pmtree_status status = pmtree_store_open(argv[1], NULL, &store);
  if (status == PMTREE_OK) status = pmtree_store_index(store, pmtree_text("texts"), &index);
  if (status == PMTREE_OK) status = pmtree_put(index, pmtree_text("draft"), pmtree_text("Dear all,"));
  if (status == PMTREE_OK) status = pmtree_transact(store, rename_draft, index);
  if (status == PMTREE_OK) status = pmtree_contains(index, pmtree_text("final"));
  pmtree_close(index);
  const pmtree_status closed = pmtree_store_close(store);
  if (status == PMTREE_OK) status = closed;
  if (status != PMTREE_OK) fprintf(stderr, "%s: %s\n", pmtree_status_name(status), pmtree_last_error());
  return status == PMTREE_OK ? 0 : 1;
}
