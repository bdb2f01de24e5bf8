#pragma once

#include <optional>

#include "pmtree/error.hpp"

namespace pmtree::testing {

/// The Error that `work` throws, if it throws.
template <class F>
[[nodiscard]] std::optional<Error> error_of(const F& work) {
  try {
    static_cast<void>(work());
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

template <class F>
[[nodiscard]] std::optional<Errc> code_of(const F& work) {
  const std::optional<Error> error = error_of(work);
  return error ? std::optional(error->code()) : std::nullopt;
}

}  // namespace pmtree::testing
