// Tests the C interface as a C99 program sees it.

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support.h"

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

int main(void) {
  char scratch[] = "c_api_test.XXXXXX";
  if (mkdtemp(scratch) == NULL || chdir(scratch) != 0) return 2;

  test_boundary();
  test_index();
  test_iterators();
  test_maintenance();
  test_stores();
  test_transactions();

  EXPECT(chdir("..") == 0 && nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
  return failed_expectations() == 0 ? 0 : 1;
}
