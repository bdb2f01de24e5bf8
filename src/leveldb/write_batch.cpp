// A batch never reaches the disk as it is, so its bytes are simply a header and the key and value of each write.
#include <leveldb/write_batch.h>

#include <cstdint>
#include <cstring>

#include "status.hpp"

namespace leveldb {
namespace {

struct Header {
  std::uint64_t key_bytes;
  std::uint64_t value_bytes;  ///< Or kErased.
};

constexpr std::uint64_t kErased = UINT64_MAX;

void append(std::string& bytes, const Header& header, const Slice& key, const Slice& value) {
  const std::size_t before = bytes.size();
  try {
    bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
    bytes.append(pmtree::ldb::view(key)).append(pmtree::ldb::view(value));
  } catch (...) {
    bytes.resize(before);
    throw;
  }
}

}  // namespace

WriteBatch::Handler::~Handler() = default;
WriteBatch::WriteBatch() = default;
WriteBatch::~WriteBatch() = default;

void WriteBatch::Put(const Slice& key, const Slice& value) { append(rep_, {key.size(), value.size()}, key, value); }
void WriteBatch::Delete(const Slice& key) { append(rep_, {key.size(), kErased}, key, {}); }
void WriteBatch::Clear() { rep_.clear(); }
void WriteBatch::Append(const WriteBatch& source) { rep_ += source.rep_; }
std::size_t WriteBatch::ApproximateSize() const { return rep_.size(); }

Status WriteBatch::Iterate(Handler* handler) const {
  for (std::size_t at = 0; at < rep_.size();) {
    Header header;
    std::memcpy(&header, &rep_[at], sizeof header);
    const Slice key(rep_.data() + at + sizeof header, header.key_bytes);
    at += sizeof header + header.key_bytes;
    if (header.value_bytes == kErased) {
      handler->Delete(key);
    } else {
      handler->Put(key, {rep_.data() + at, header.value_bytes});
      at += header.value_bytes;
    }
  }
  return {};
}

}  // namespace leveldb
