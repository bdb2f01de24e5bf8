#pragma once

#include <stdexcept>

namespace pmtree::cli {

/// Text that is malformed, cut short or past a limit. The message gives the cause; the catcher adds the place.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace pmtree::cli
