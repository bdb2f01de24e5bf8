// A whole store as one map, so that the models of one index serve for many.
//
// A record's key in that map is "NAME/KEY", with its key as it is stored. An R-tree's entry is a key alone. "NAME"
// itself stands for the index's existence. The index named "" has no such entry, and its keys no prefix.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pmtree/store.hpp"
#include "support/ledger.hpp"

namespace pmtree::testing {

/// By the name's first letter: `w` has words, `r` is an R-tree of the plane, and any other has strings.
[[nodiscard]] detail::Schema schema_for(const std::string& name);

[[nodiscard]] Change creation_of(const std::string& name);
/// `serial` makes the value. A string gets `extra` bytes more.
[[nodiscard]] Change put_of(const std::string& name, std::uint64_t number, std::uint64_t serial, std::size_t extra = 0);
[[nodiscard]] Change erase_of(const std::string& name, std::uint64_t number);
[[nodiscard]] std::vector<Change> puts_of(const std::string& name, std::uint64_t first, std::uint64_t end,
                                          std::size_t extra = 0);
/// What dropping the index takes from `contents`.
[[nodiscard]] std::vector<Change> drop_of(const std::string& name, const Contents& contents);

/// Creates the indexes that `changes` name, changes the R-trees an entry at a time, and applies the rest as one batch.
void carry_out(Store& store, const std::vector<Change>& changes);
/// To the model too.
void carry_out(Store& store, Contents& model, const std::vector<Change>& changes);
void drop(Store& store, Contents& model, const std::string& name);

/// Throws if an index's size is not the number of its records.
[[nodiscard]] Contents contents_of(const Store& store);

}  // namespace pmtree::testing
