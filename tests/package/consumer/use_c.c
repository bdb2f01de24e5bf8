#include <pmtree.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  pmtree_index* index = NULL;
  const bool stored = pmtree_open(argv[1], NULL, &index) == PMTREE_OK &&
                      pmtree_put(index, pmtree_text("key"), pmtree_text("value")) == PMTREE_OK &&
                      pmtree_contains(index, pmtree_text("key")) == PMTREE_OK;
  if (pmtree_close(index) == PMTREE_OK && stored) return 0;
  fprintf(stderr, "%s\n", pmtree_last_error());
  return 1;
}
