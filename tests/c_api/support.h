// What the tests of the C interface share. They run in a scratch folder.
#ifndef PMTREE_TESTS_C_API_SUPPORT_H
#define PMTREE_TESTS_C_API_SUPPORT_H

#include <pmtree.h>

void expect(bool met, const char* condition, const char* file, int line);
int failed_expectations(void);

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define EXPECT_OK(call) expect((call) == PMTREE_OK, #call, __FILE__, __LINE__)
#define T(text) pmtree_text(text)

bool equals(pmtree_bytes bytes, const char* text);
bool holds(const pmtree_index* index, const char* key, const char* expected);
uint64_t size_of(const pmtree_index* index);

pmtree_options fast_options(void);
pmtree_store* open_store(const char* dir);

// In these two, each letter of `keys` becomes a key, and its own value.
pmtree_index* store_of(const char* dir, const char* keys);
pmtree_index* index_of(pmtree_store* store, const char* name, const char* keys);

/// Whether the iterator gives these keys, each followed by a space, and then ends. It destroys the iterator.
bool gives(pmtree_iterator* iterator, const char* keys);
/// The same for a whole index.
bool has_keys(const pmtree_index* index, const char* keys);

void test_boundary(void);
void test_index(void);
void test_iterators(void);
void test_maintenance(void);
void test_stores(void);
void test_transactions(void);

#endif
