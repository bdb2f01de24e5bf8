#include "pmtree/detail/buffer/reserved_values.hpp"

#include <algorithm>

#include "pmtree/detail/storage/block_writer.hpp"
#include "pmtree/detail/storage/file_sync.hpp"
#include "pmtree/detail/storage/heap.hpp"

namespace pmtree::detail {
namespace {

std::string_view key_outside_node(std::string_view key) noexcept {
  return key.size() >= PackedLayout::kOverflows ? key : std::string_view();
}

ValuePointer pointer_in(const LogRecord& record) noexcept { return Change{{}, record.value()}.pointer(); }

OverflowPiece piece_for(const ValuePointer& pointer, std::string_view key) noexcept {
  return first_piece(pointer.extent, key.size(), pointer.value_bytes).with_checksum(pointer.first, pointer.checksum);
}

std::uint16_t lines_in(std::size_t block_bytes) noexcept {
  return static_cast<std::uint16_t>(block_bytes / kLineBytes);
}

/// The first block comes first. Either it or the extent may be null.
template <class F>
void for_each_block(const ValuePointer& pointer, const F& visit) {
  const auto kind_of = [](std::uint16_t lines) {
    return ChunkKind{Layer::overflow, static_cast<std::uint32_t>(lines * kLineBytes)};
  };
  if (pointer.first != 0) visit(Block{pointer.first, kind_of(pointer.first_lines)});
  for (std::size_t at = 0; pointer.extent != 0 && at < extent_chunks(pointer.value_bytes); ++at) {
    visit(Block{pointer.extent + at * kChunkBytes, kind_of(pointer.extent_lines)});
  }
}

}  // namespace

OverflowPiece first_piece_for(const Change& change) noexcept {
  return piece_for(change.pointer(), key_outside_node(change.key));
}

std::string overflow_header_for(const Change& change) {
  const ValuePointer pointer = change.pointer();
  const std::string_view key = key_outside_node(change.key);
  const OverflowPiece piece = piece_for(pointer, key);
  return std::string(reinterpret_cast<const char*>(&piece), sizeof piece).append(key);
}

bool has_value(const Storage& storage, const Change& change) {
  const ValuePointer pointer = change.pointer();
  const std::string header = overflow_header_for(change);
  const Ref value = pointer.extent != 0 ? pointer.extent : pointer.first + header.size();
  const PoolSet& pools = storage.pools();
  if (!pools.contains(pointer.first, header.size()) || !pools.contains(value, pointer.value_bytes)) return false;
  pools[pool_of(value)].read_ahead({offset_of(value), offset_of(value) + pointer.value_bytes + kChunkBytes});
  pools[pool_of(pointer.first)].require_readable({offset_of(pointer.first), offset_of(pointer.first) + header.size()});
  pools[pool_of(value)].require_readable({offset_of(value), offset_of(value) + pointer.value_bytes});
  return std::string_view(&storage.at<char>(pointer.first), header.size()) == header &&
         hash_bytes(&storage.at<char>(value), pointer.value_bytes) == pointer.checksum;
}

WrittenValues::~WrittenValues() {
  for (const ValuePointer& pointer : pointers_) {
    for_each_block(pointer, [&](Block block) { storage_.heap().release(block.ref); });
  }
}

bool WrittenValues::write(std::span<Change> changes, std::size_t least_bytes) {
  const auto is_large = [&](const Change& change) { return change.value.size() >= least_bytes; };
  pointers_.reserve(static_cast<std::size_t>(std::ranges::count_if(changes, is_large)));  // The changes point into it.
  Heap& heap = storage_.heap();
  BlockWriter writer(storage_, BlockWriter::kValueRunBytes);
  try {
    for (Change& change : changes) {
      if (!is_large(change)) continue;
      const std::string_view key = key_outside_node(change.key);
      const std::string_view value = change.value;
      ValuePointer& pointer = pointers_.emplace_back();
      pointer.value_bytes = static_cast<std::uint32_t>(value.size());
      if (const std::size_t bytes = extent_block_bytes(storage_, key.size(), value.size()); bytes == kChunkBytes) {
        pointer.extent = heap.reserve_run(extent_chunks(value.size())).value_or(0);
        pointer.extent_lines = lines_in(kChunkBytes);
        if (pointer.extent == 0) return false;
      } else if (bytes != 0) {
        const Block extent = heap.reserve(Layer::overflow, bytes);
        pointer.extent = extent.ref;
        pointer.extent_lines = lines_in(extent.kind.block_bytes);
      }
      const Block first =
          heap.reserve(Layer::overflow, sizeof(OverflowPiece) + key.size() + (pointer.extent != 0 ? 0 : value.size()));
      pointer.first = first.ref;
      pointer.first_lines = lines_in(first.kind.block_bytes);
      pointer.checksum = hash_bytes(value.data(), value.size());
      storage_.verified().add_new(first);
      fill_overflow(writer, first, piece_for(pointer, key), key, value);
      change.value = {reinterpret_cast<const char*>(&pointer), sizeof pointer};
      change.by_pointer = true;
      bytes_ += value.size();
    }
    writer.finish();
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    return false;
  }
  // Only now: a sync that took an earlier mark might have missed the values.
  for (const ValuePointer& pointer : pointers_) {
    storage_.files().mark(&storage_.at<char>(pointer.first));
    if (pointer.extent != 0) storage_.files().mark(&storage_.at<char>(pointer.extent));
  }
  return true;
}

void ReservedValues::make_room(std::size_t count) {
  if (values_.size() + count > values_.capacity()) values_.reserve(2 * (values_.size() + count));
}

void ReservedValues::add(const LogRecord& record, const IndexBuffer& index) noexcept {
  values_.push_back({pointer_in(record).first, &record, &index});
  is_sorted_ = false;
}

/// The latest put of a key is never freed while the log has it, so its block is allocated only if it was linked.
void ReservedValues::reserve_again(Storage& storage, const LogRecord& record, const IndexBuffer& index) {
  const ValuePointer pointer = pointer_in(record);
  if (storage.block_bytes(pointer.first, Layer::overflow) != 0) return;
  make_room(1);
  bool is_sound = has_value(storage, Logged{&record, false}.change());
  for_each_block(pointer, [&](Block block) { is_sound = is_sound && storage.heap().reserve_again(block); });
  if (!is_sound) storage.fail_at(pointer.first, "a value that the write log points to is damaged");
  add(record, index);
}

/// A block that was freed early may come again in the same set.
auto ReservedValues::find(Ref first) noexcept -> Value* {
  if (!std::exchange(is_sorted_, true)) std::ranges::sort(values_, {}, &Value::first);
  for (Value& value : std::ranges::equal_range(values_, first, {}, &Value::first)) {
    if (value.is_reserved) return &value;
  }
  return nullptr;
}

bool ReservedValues::is_reserved(Ref first) noexcept { return find(first) != nullptr; }

void ReservedValues::mark_linked(Ref first) noexcept { find(first)->is_reserved = false; }

template <class F>
void ReservedValues::retire_if(Storage& storage, const F& condition) {
  std::list<RetiredBlocks> retired(1);
  std::vector<Value*> gone;
  for (Value& value : values_) {
    if (!value.is_reserved || !condition(value)) continue;
    gone.push_back(&value);
    for_each_block(pointer_in(*value.record), [&](Block block) {
      retired.front().blocks.push_back(block.ref | (block.ref != value.first ? RetiredBlocks::kContinues : 0));
    });
  }
  for (Value* const value : gone) value->is_reserved = false;
  if (gone.empty()) return;
  storage.heap().retire(std::move(retired));
  storage.heap().reclaim_if_due();
}

void ReservedValues::retire_superseded(Storage& storage) {
  retire_if(storage, [](const Value& value) {
    if (value.index == nullptr) return true;
    const Logged latest = *value.index->find(value.record->key());
    return latest.erase || latest.record != value.record;
  });
}

void ReservedValues::disown(const IndexBuffer& index) noexcept {
  for (Value& value : values_) {
    if (value.index == &index) value.index = nullptr;
  }
}

void ReservedValues::retire_all(Storage& storage) {
  retire_if(storage, [](const Value&) { return true; });
}

}  // namespace pmtree::detail
