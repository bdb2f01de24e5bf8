// The handles that several parts share. Each is a C++ object that may outlive its store, and then throws `closed`.
#pragma once

#include <string>
#include <type_traits>
#include <variant>

#include "arguments.ipp"
#include "pmtree.h"
#include "pmtree/store.hpp"

using StringIndex = pmtree::Index<std::string, std::string>;

struct pmtree_store {
  pmtree::Store store;
  bool is_owner = true;
};

struct pmtree_index {
  std::variant<StringIndex, StringIndex::View, StringIndex::Edit> target;
};

namespace {

/// Sets `*handle` to what `make` returns, or to null if that fails.
template <class Handle, class Make>
pmtree_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    *required(handle, "the pointer to the new handle") = nullptr;
    *handle = new Handle{make()};
  });
}

/// As const as the handle is.
template <class Handle>
auto& store_of(Handle* store) {
  return required(store, "store")->store;
}

/// Likewise.
template <class Handle>
auto& live(Handle* index) {
  auto* const own = std::get_if<StringIndex>(&required(index, "index")->target);
  if (own == nullptr) refuse("this call needs the live index, not a view of it at a snapshot or in a transaction");
  return *own;
}

/// Calls `read` with an Index or a View.
template <class Read>
auto reading(const pmtree_index* index, const Read& read) {
  if (const auto* const own = std::get_if<StringIndex>(&required(index, "index")->target)) return read(*own);
  const StringIndex::View* const edit = std::get_if<StringIndex::Edit>(&index->target);
  return read(edit != nullptr ? *edit : std::get<StringIndex::View>(index->target));
}

/// Calls `write` with an Index or an Edit.
template <class Write>
auto writing(pmtree_index* index, const Write& write) {
  if (auto* const own = std::get_if<StringIndex>(&required(index, "index")->target)) return write(*own);
  if (auto* const edit = std::get_if<StringIndex::Edit>(&index->target)) return write(*edit);
  throw Error(Errc::read_only, "pmtree: a snapshot cannot be written; use the live index or a transaction");
}

}  // namespace
