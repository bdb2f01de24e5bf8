// LevelDB's callers expect a Status, and many are compiled without exceptions.
#pragma once

#include <leveldb/slice.h>
#include <leveldb/status.h>

#include <exception>
#include <string_view>
#include <type_traits>

namespace pmtree::ldb {

[[nodiscard]] inline std::string_view view(const leveldb::Slice& slice) noexcept {
  return {slice.data(), slice.size()};
}
[[nodiscard]] inline leveldb::Slice slice(std::string_view view) noexcept { return {view.data(), view.size()}; }

[[nodiscard]] leveldb::Status status_of(const std::exception& failure);

/// Runs `body`, which returns a Status or nothing, and turns what it throws into a Status.
template <class F>
[[nodiscard]] leveldb::Status guarded(F&& body) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<F>>) {
      body();
      return {};
    } else {
      return body();
    }
  } catch (const std::exception& failure) {
    return status_of(failure);
  }
}

}  // namespace pmtree::ldb
