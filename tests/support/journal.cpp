#include "support/journal.hpp"

#include <algorithm>
#include <utility>

#include "pmtree/detail/platform/bytes.hpp"

namespace pmtree::testing {
namespace {

std::uint64_t digest_of(const std::string& key, const std::string& value) {
  return detail::hash_bytes(value.data(), value.size(), detail::hash_bytes(key.data(), key.size()));
}

std::uint64_t digest_of(const Contents& contents) {
  std::uint64_t digest = 0;
  for (const auto& [key, value] : contents) digest += digest_of(key, value);
  return digest;
}

}  // namespace

Journal::Journal(Contents start) : latest_(std::move(start)) {
  operations_[0].push_back({digest_of(latest_)});
  operations_[1].emplace_back();
}

void Journal::begin(const std::vector<Change>& changes, unsigned writer) {
  std::uint64_t digest = operations_.at(writer).back().digest;
  for (const auto& [key, value] : changes) {
    if (const auto old = latest_.extract(key)) digest -= digest_of(key, old.mapped());
    if (value) digest += digest_of(key, latest_[key] = *value);
  }
  operations_.at(writer).push_back({digest, returned_});
}

void Journal::promise(Counts counts) {
  promised_ = {std::max(promised_[0], counts[0]), std::max(promised_[1], counts[1])};
}

bool Journal::allows(const Contents& found) const {
  const std::uint64_t digest = digest_of(found);
  for (std::size_t first = returned_[0]; first < operations_[0].size(); ++first) {
    for (std::size_t second = returned_[1]; second < operations_[1].size(); ++second) {
      const Operation& a = operations_[0][first];
      const Operation& b = operations_[1][second];
      if (a.digest + b.digest == digest && a.follows[1] <= second && b.follows[0] <= first) return true;
    }
  }
  return false;
}

}  // namespace pmtree::testing
