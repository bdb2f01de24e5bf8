// Reads and writes of single keys.
#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "handles.ipp"
#include "pmtree.h"

namespace {

bool compare_exchange(StringIndex& index, std::string_view key, std::string_view expected, std::string_view desired) {
  return index.compare_exchange(key, expected, desired);
}

/// The commit makes the two steps atomic.
bool compare_exchange(StringIndex::Edit& edit, std::string_view key, std::string_view expected,
                      std::string_view desired) {
  bool same = false;
  edit.read(key, [&](std::string_view value) { same = value == expected; });
  if (same) edit.put(key, desired);
  return same;
}

}  // namespace

pmtree_status pmtree_get(const pmtree_index* index, pmtree_bytes key, void** value, size_t* size) {
  return guarded([&] {
    *required(value, "value") = nullptr;
    *required(size, "size") = 0;
    const auto found = reading(index, [&](const auto& in) { return in.get(view_of(key)); });
    if (!found) return PMTREE_KEY_ABSENT;
    *value = std::memcpy(allocate(found->size() + 1), found->c_str(), found->size() + 1);
    *size = found->size();
    return PMTREE_OK;
  });
}

pmtree_status pmtree_get_many(const pmtree_index* index, const pmtree_bytes* keys, size_t count,
                              pmtree_bytes** values) {
  return guarded([&] {
    *required(values, "values") = nullptr;
    if (count != 0) required(keys, "keys");
    std::vector<std::string_view> wanted(count);
    std::ranges::transform(std::span(keys, count), wanted.begin(), view_of);
    std::vector<std::optional<std::string>> found(count);
    reading(index, [&](const auto& in) { in.get_many(wanted, found); });
    *values = copy_all(found);
  });
}

pmtree_status pmtree_read(const pmtree_index* index, pmtree_bytes key, pmtree_visitor visit, void* context) {
  return guarded([&] {
    required(visit, "visit");
    const auto pass_on = [&](std::string_view value) { visit(context, key, bytes_of(value)); };
    return ok_or(PMTREE_KEY_ABSENT, reading(index, [&](const auto& in) { return in.read(view_of(key), pass_on); }));
  });
}

pmtree_status pmtree_contains(const pmtree_index* index, pmtree_bytes key) {
  return guarded([&] {
    return reading(index, [&](const auto& in) { return ok_or(PMTREE_KEY_ABSENT, in.contains(view_of(key))); });
  });
}

pmtree_status pmtree_put(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { writing(index, [&](auto& in) { in.put(view_of(key), view_of(value)); }); });
}

pmtree_status pmtree_insert(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] {
    return writing(index, [&](auto& in) { return ok_or(PMTREE_KEY_PRESENT, in.insert(view_of(key), view_of(value))); });
  });
}

pmtree_status pmtree_update(pmtree_index* index, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] {
    return writing(index, [&](auto& in) { return ok_or(PMTREE_KEY_ABSENT, in.update(view_of(key), view_of(value))); });
  });
}

pmtree_status pmtree_erase(pmtree_index* index, pmtree_bytes key) {
  return guarded(
      [&] { return writing(index, [&](auto& in) { return ok_or(PMTREE_KEY_ABSENT, in.erase(view_of(key))); }); });
}

pmtree_status pmtree_erase_blind(pmtree_index* index, pmtree_bytes key) {
  return guarded([&] { writing(index, [&](auto& in) { in.erase(view_of(key)); }); });
}

pmtree_status pmtree_compare_exchange(pmtree_index* index, pmtree_bytes key, pmtree_bytes expected,
                                      pmtree_bytes desired) {
  return guarded([&] {
    return writing(index, [&](auto& in) {
      return ok_or(PMTREE_VALUE_DIFFERS, compare_exchange(in, view_of(key), view_of(expected), view_of(desired)));
    });
  });
}
