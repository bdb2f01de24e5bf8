#include "pmtree/detail/types/encoding.hpp"

namespace pmtree::detail {

Schema index_schema(std::string_view key_type, std::uint32_t key_bytes, std::string_view value_type,
                    std::uint32_t value_bytes) {
  return {"index", std::string(key_type),
          value_type.empty() ? "raw<" + std::to_string(value_bytes) + ">" : std::string(value_type), key_bytes,
          value_bytes};
}

}  // namespace pmtree::detail
