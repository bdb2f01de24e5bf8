// Stores one fruit and then three in a batch, and prints them from the last to the first.
//
//   from_c DIR

#include <pmtree.h>
#include <stdio.h>

static pmtree_status store_fruit(pmtree_index* index) {
  static const char* const kFruit[3][2] = {{"lime", "green"}, {"apple", "red"}, {"plum", "purple"}};
  pmtree_batch* batch = NULL;
  pmtree_status status = pmtree_batch_create(&batch);
  for (int fruit = 0; fruit < 3 && status == PMTREE_OK; ++fruit) {
    status = pmtree_batch_put(batch, pmtree_text(kFruit[fruit][0]), pmtree_text(kFruit[fruit][1]));
  }
  if (status == PMTREE_OK) status = pmtree_apply(index, batch);
  pmtree_batch_destroy(batch);
  return status;
}

static pmtree_status print_backwards(const pmtree_index* index) {
  pmtree_cursor* cursor = NULL;
  pmtree_status status = pmtree_cursor_create(index, &cursor);
  if (status == PMTREE_OK) status = pmtree_cursor_seek_last(cursor);
  pmtree_bytes key;
  pmtree_bytes value;
  while (status == PMTREE_OK && pmtree_cursor_get(cursor, &key, &value) == PMTREE_OK) {
    printf("%.*s is %.*s\n", (int)key.size, (const char*)key.data, (int)value.size, (const char*)value.data);
    status = pmtree_cursor_prev(cursor);
  }
  pmtree_cursor_destroy(cursor);
  return status == PMTREE_KEY_ABSENT ? PMTREE_OK : status;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("Usage: from_c DIR\n", stderr);
    return 2;
  }
  const pmtree_options options = {.struct_size = sizeof options, .max_bytes = 64 << 20};
  pmtree_index* index = NULL;
  const bool done = pmtree_open(argv[1], &options, &index) == PMTREE_OK &&
                    pmtree_put(index, pmtree_text("pear"), pmtree_text("yellow")) == PMTREE_OK &&
                    store_fruit(index) == PMTREE_OK && print_backwards(index) == PMTREE_OK;
  if (pmtree_close(index) == PMTREE_OK && done) return 0;
  fprintf(stderr, "%s\n", pmtree_last_error());
  return 1;
}
