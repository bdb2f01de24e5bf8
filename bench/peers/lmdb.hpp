#pragma once

#include <lmdb.h>

#include <memory>
#include <stdexcept>
#include <string_view>

namespace bench::lmdb {

inline void check(int status) {
  if (status != MDB_SUCCESS) [[unlikely]] {
    throw std::runtime_error(mdb_strerror(status));
  }
}

inline bool found(int status) {
  if (status == MDB_NOTFOUND) return false;
  check(status);
  return true;
}

inline MDB_val to_val(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

template <class Handle, void (*kRelease)(Handle*)>
struct Release {
  void operator()(Handle* handle) const { kRelease(handle); }
};
using Env = std::unique_ptr<MDB_env, Release<MDB_env, mdb_env_close>>;
using Txn = std::unique_ptr<MDB_txn, Release<MDB_txn, mdb_txn_abort>>;
using Cursor = std::unique_ptr<MDB_cursor, Release<MDB_cursor, mdb_cursor_close>>;

inline Txn begin(MDB_env* env, unsigned flags) {
  MDB_txn* txn = nullptr;
  check(mdb_txn_begin(env, nullptr, flags, &txn));
  return Txn(txn);
}

}  // namespace bench::lmdb
