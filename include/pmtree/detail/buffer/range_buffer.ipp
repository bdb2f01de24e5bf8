#include "pmtree/detail/buffer/range_buffer.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "pmtree/detail/platform/cpu.hpp"

namespace pmtree::detail {
namespace {

char print_of(std::uint32_t hash) noexcept { return static_cast<char>(hash >> 24); }

template <class T>
void grow(std::vector<T>& items, std::size_t more) {
  if (items.size() + more > items.capacity())
    items.reserve(items.size() + std::max(items.size() / 2, std::min(8 * more, more + 512)));
}

}  // namespace

BufferUsage RangeBuffer::usage() const noexcept {
  const auto& [entries, prints, bytes, sorted] = contents_;
  return {static_cast<std::int64_t>(entries.capacity() * sizeof(Entry) + prints.capacity() + bytes.capacity()),
          node_bytes_, static_cast<std::int64_t>(bytes.size() + 8 * entries.size())};
}

RangeBuffer::Entry* RangeBuffer::find(std::string_view key, std::uint32_t hash) noexcept {
  const std::string_view prints(contents_.prints.data(), contents_.prints.size());
  for (std::size_t at = prints.find(print_of(hash)); at != std::string_view::npos;
       at = prints.find(print_of(hash), at + 1)) {
    Entry& entry = contents_.entries[at];
    if (entry.hash == hash && change(entry).key == key) return &entry;
  }
  return nullptr;
}

void RangeBuffer::make_room(std::size_t entries, std::size_t bytes) {
  grow(contents_.entries, entries);
  grow(contents_.prints, entries);
  grow(contents_.bytes, bytes);
  // These misses then overlap the writer's lookup in the tree.
  prefetch(contents_.entries.data() + contents_.entries.size());
  prefetch(contents_.prints.data() + contents_.prints.size());
  prefetch(contents_.bytes.data() + contents_.bytes.size());
  prefetch(contents_.bytes.data() + contents_.bytes.size() + bytes);
}

void RangeBuffer::write(Entry* old, const Change& change, std::uint32_t hash, Sequence sequence,
                        std::size_t node_bytes) noexcept {
  touch();
  std::vector<char>& bytes = contents_.bytes;
  Entry* entry = old;
  if (old == nullptr) {
    contents_.prints.push_back(print_of(hash));
    entry = &contents_.entries.emplace_back(Entry{leading_word(change.key, shared_bytes_), 0, 0, 0, hash,
                                                  static_cast<std::uint16_t>(change.key.size()), 0, 0});
    entry->node_lines = (node_bytes + kLineBytes - 1) / kLineBytes & 0x7fff;
    node_bytes_ += entry->node_lines * std::int64_t{kLineBytes};
  }
  if (old != nullptr && change.value.size() <= old->value_bytes) {
    append_bytes(bytes.data() + old->offset + old->key_bytes, change.value);
  } else {
    entry->offset = static_cast<std::uint32_t>(bytes.size());
    bytes.insert(bytes.end(), change.key.begin(), change.key.end());
    bytes.insert(bytes.end(), change.value.begin(), change.value.end());
  }
  entry->sequence = sequence;
  entry->value_bytes = static_cast<std::uint32_t>(change.value.size());
  entry->erase = change.erase;
}

std::span<const RangeBuffer::Entry> RangeBuffer::sorted() {
  auto& [entries, prints, bytes, sorted_count] = contents_;
  if (sorted_count != entries.size()) {
    const auto less = [&](const Entry& a, const Entry& b) {
      return a.sort_word != b.sort_word ? a.sort_word < b.sort_word : change(a).key < change(b).key;
    };
    const auto middle = entries.begin() + static_cast<std::ptrdiff_t>(sorted_count);
    std::vector<Entry> merged;
    merged.reserve(sorted_count != 0 ? entries.size() : 0);  // Before anything moves.
    std::sort(middle, entries.end(), less);
    if (sorted_count != 0) {
      std::merge(entries.begin(), middle, middle, entries.end(), std::back_inserter(merged), less);
      std::copy(merged.begin(), merged.end(), entries.begin());
    }
    for (std::size_t at = 0; at < entries.size(); ++at) prints[at] = print_of(entries[at].hash);
    sorted_count = entries.size();
  }
  return entries;
}

RangeBuffer::Contents RangeBuffer::copy(std::span<const Entry> entries) const {
  std::size_t total = 0;
  for (const Entry& entry : entries) total += std::size_t{entry.key_bytes} + entry.value_bytes;
  Contents copied = {.entries = {}, .prints = {}, .bytes = {}, .sorted = entries.size()};
  copied.entries.reserve(entries.size() * 3 / 2);
  copied.prints.reserve(entries.size() * 3 / 2);
  copied.bytes.reserve(total * 3 / 2);
  for (const Entry& entry : entries) {
    const char* const first = contents_.bytes.data() + entry.offset;
    copied.entries.emplace_back(entry).offset = static_cast<std::uint32_t>(copied.bytes.size());
    copied.prints.push_back(print_of(entry.hash));
    copied.bytes.insert(copied.bytes.end(), first, first + entry.key_bytes + entry.value_bytes);
  }
  return copied;
}

void RangeBuffer::replace(Contents contents) noexcept {
  contents_ = std::move(contents);
  node_bytes_ = 0;
  for (Entry& entry : contents_.entries) {
    entry.sort_word = leading_word(change(entry).key, shared_bytes_);
    node_bytes_ += entry.node_lines * std::int64_t{kLineBytes};
  }
}

void RangeBuffer::assign(std::string low, std::optional<std::string> high, Contents contents) noexcept {
  in_use_ = true;
  low_ = std::move(low);
  set_high(std::move(high), std::move(contents));
}

void RangeBuffer::set_high(std::optional<std::string> high, Contents contents) noexcept {
  touch();
  high_ = std::move(high);
  shared_bytes_ = high_ ? common_prefix(low_, *high_) : 0;
  replace(std::move(contents));
}

void RangeBuffer::retire() noexcept {
  in_use_ = false;
  set_high({}, {});
}

}  // namespace pmtree::detail
