// The errors that inline code raises.
#include <string>

#include "pmtree/detail/engine/raw_cursor.hpp"
#include "pmtree/detail/system/failure.hpp"
#include "pmtree/detail/types/encoding.hpp"

namespace pmtree::detail {

void fail_cursor_invalid() {
  throw Error(Errc::invalid_argument, "pmtree: the cursor is on no entry; ask valid() first");
}

void fail_codec_size(std::string_view name, std::size_t promised, std::size_t encoded) {
  fail(Errc::invalid_argument, name,
       "the codec wrote " + std::to_string(encoded) + " bytes, and its size is " + std::to_string(promised),
       "correct the codec, or leave out its size");
}

void fail_value_size() {
  throw Error(Errc::corrupt, "pmtree: a stored value has the wrong size for its type; run check()");
}

void fail_span_sizes(const std::filesystem::path& store) {
  fail(Errc::invalid_argument, store, "get_many has fewer places for results than keys", "pass one for each key");
}

}  // namespace pmtree::detail
