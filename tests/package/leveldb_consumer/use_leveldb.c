#include <leveldb/c.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  char* error = NULL;
  leveldb_options_t* options = leveldb_options_create();
  leveldb_writeoptions_t* writing = leveldb_writeoptions_create();
  leveldb_options_set_create_if_missing(options, 1);
  leveldb_t* db = leveldb_open(options, argv[1], &error);
  if (db != NULL) {
    leveldb_put(db, writing, "key", 3, "value", 5, &error);
    leveldb_close(db);
  }
  leveldb_writeoptions_destroy(writing);
  leveldb_options_destroy(options);
  if (error == NULL) return 0;
  fprintf(stderr, "%s\n", error);
  leveldb_free(error);
  return 1;
}
