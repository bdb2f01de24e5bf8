#pragma once

// The binary interface through which PiBench loads an index. The order of fields and of virtuals is PiBench's.

#include <cstddef>
#include <string>

struct tree_options_t {
  std::size_t key_size = 8;
  std::size_t value_size = 8;
  std::string pool_path = {};
  std::size_t pool_size = 0;
  std::size_t num_threads = 1;
};

class tree_api {
 public:
  virtual ~tree_api() = default;

  virtual bool find(const char* key, std::size_t key_size, char* value_out) = 0;

  /// False if the key is present.
  virtual bool insert(const char* key, std::size_t key_size, const char* value, std::size_t value_size) = 0;

  /// False if the key is absent.
  virtual bool update(const char* key, std::size_t key_size, const char* value, std::size_t value_size) = 0;

  virtual bool remove(const char* key, std::size_t key_size) = 0;

  /// Points `out` at the bytes of up to `count` keys and their values, which last until the thread's next scan.
  virtual int scan(const char* key, std::size_t key_size, int count, char*& out) = 0;
};

/// Null, after a message on standard error, if the store cannot be opened.
extern "C" tree_api* create_tree(const tree_options_t& options);
