// Checking and converting what crosses the boundary: pointers, bytes, and structs that start with their size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pmtree.h"
#include "status.ipp"

namespace {

[[noreturn]] void refuse(const std::string& cause) { throw Error(Errc::invalid_argument, "pmtree: " + cause); }

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string("`") + name + "` is null");
  return pointer;
}

std::string_view view_of(pmtree_bytes bytes) {
  if (bytes.size == 0) return "";
  return {static_cast<const char*>(required(bytes.data, "data")), bytes.size};
}

pmtree_bytes bytes_of(std::string_view text) { return {text.data(), text.size()}; }

/// Sets those of `key` and `value` that the caller has asked for.
pmtree_status give_record(std::string_view own_key, std::string_view own_value, pmtree_bytes* key,
                          pmtree_bytes* value) {
  if (key != nullptr) *key = bytes_of(own_key);
  if (value != nullptr) *value = bytes_of(own_value);
  return PMTREE_OK;
}

/// For pmtree_free.
void* allocate(std::size_t size) {
  void* const block = std::malloc(std::max<std::size_t>(size, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

/// One block, with the array first and then each string and its zero byte.
pmtree_bytes* copy_all(std::span<const std::optional<std::string>> strings) {
  std::size_t size = strings.size() * sizeof(pmtree_bytes);
  for (const auto& string : strings) size += string ? string->size() + 1 : 0;
  auto* const array = static_cast<pmtree_bytes*>(allocate(size));
  pmtree_bytes* entry = array;
  char* rest = reinterpret_cast<char*>(array + strings.size());
  for (const auto& string : strings) {
    *entry++ = string ? pmtree_bytes{rest, string->size()} : pmtree_bytes{};
    if (string) rest = std::copy_n(string->c_str(), string->size() + 1, rest);
  }
  return array;
}

// A caller's struct is as long as its header made it, so it is touched only as bytes.

/// The struct's size in the release that introduced it.
template <class Struct>
constexpr std::size_t kFirstSize = sizeof(Struct);
template <>
constexpr std::size_t kFirstSize<pmtree_options> = offsetof(pmtree_options, read_only);
template <>
constexpr std::size_t kFirstSize<pmtree_stats> = offsetof(pmtree_stats, snapshots);

static_assert(kFirstSize<pmtree_options> == 64 && kFirstSize<pmtree_stats> == 624, "compiled programs pass these");
static_assert(std::has_unique_object_representations_v<pmtree_options>, "a later field must not land in padding");

template <class Struct>
std::size_t struct_size_of(const Struct* given) {
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size < kFirstSize<Struct>) refuse("`struct_size` is too small; set it to the size of the struct");
  return size;
}

/// Fields that the caller does not know are zero.
pmtree_options read_options(const pmtree_options* given) {
  const std::span all(reinterpret_cast<const char*>(given), struct_size_of(given));
  const std::size_t known = std::min(all.size(), sizeof(pmtree_options));
  if (std::ranges::any_of(all.subspan(known), [](char byte) { return byte != 0; })) {
    throw Error(Errc::unsupported, "pmtree: an option is set that this version does not know; use a newer library");
  }
  pmtree_options options = {};
  std::memcpy(&options, all.data(), known);
  return options;
}

/// Fills as much of `*out` with what `make` returns as both sides know. A bad `out` is refused before `make` runs.
template <class Struct, class Make>
void fill_struct(Struct* out, const char* name, const Make& make) {
  const std::size_t known = std::min(struct_size_of(required(out, name)), sizeof(Struct));
  Struct whole = make();
  whole.struct_size = known;
  std::memcpy(out, &whole, known);
}

}  // namespace

pmtree_bytes pmtree_text(const char* text) { return {text, text == nullptr ? 0 : std::strlen(text)}; }

void pmtree_free(void* value) { std::free(value); }
