#include "pmtree/detail/spatial/recounts.hpp"

#include <bit>

namespace pmtree::detail::spatial {

void Recounts::itemize() { items_.resize(records_.size() / words_, {Recount::to(1), singles_rank_, 0}); }

void Recounts::add(const std::uint64_t* record, Recount recount, std::uint64_t rank) {
  itemize();
  records_.insert(records_.end(), record, record + words_);
  items_.push_back({recount, rank, 0});
  may_repeat_ = true;
}

void Recounts::add_singles(std::span<const std::uint64_t> records, std::uint64_t rank) {
  if (rank != singles_rank_) itemize();
  singles_rank_ = rank;
  if (const std::size_t size = records_.size() + records.size(); size > records_.capacity()) {
    records_.reserve(std::max(4 * size, 4 * std::size_t{kSlots}));
  }
  records_.insert(records_.end(), records.begin(), records.end());
}

/// The hash leaves out the places of sign bits, since -0.0 equals 0.0.
std::uint32_t& Recounts::slot_for(const std::uint64_t* record) noexcept {
  const std::uint64_t id = record[words_ - 1];
  std::uint64_t hash = id;
  for (std::size_t at = 0; at + 1 < words_; ++at) hash = hash * 0x9e3779b97f4a7c15 + (record[at] & 0x7fffffff7fffffff);
  for (hash = mix(hash);; ++hash) {
    std::uint32_t& slot = slots_[hash & (slots_.size() - 1)];
    if (slot == 0) return slot;
    const std::uint64_t* const other = &records_[(slot - 1) * words_];
    if (other[words_ - 1] == id && space_.covers(other, record) && space_.covers(record, other)) return slot;
  }
}

void Recounts::index() {
  if (!slots_.empty()) return;
  itemize();
  slots_.resize(std::bit_ceil(3 * items_.size() + 1));
  for (std::size_t at = 0; at < items_.size(); ++at) {
    std::uint32_t& slot = slot_for(&records_[at * words_]);
    const bool wins = slot == 0 || items_[slot - 1].rank <= items_[at].rank;
    if (slot != 0) items_[wins ? slot - 1 : at].recount = Recount::to(0);
    if (wins) slot = static_cast<std::uint32_t>(at + 1);
  }
}

bool Recounts::takes(const std::uint64_t* record) noexcept {
  const std::uint32_t slot = slot_for(record);
  if (slot != 0) ++items_[slot - 1].found;
  return slot != 0;
}

std::span<const std::uint64_t> Recounts::entries(std::vector<std::uint64_t>& room) {
  if (!may_repeat_) return records_;
  index();
  room.clear();
  for (const std::uint64_t* record = records_.data(); const Item& item : items_) {
    for (std::uint64_t left = item.recount.of(item.found); left != 0; --left)
      room.insert(room.end(), record, record + words_);
    record += words_;
  }
  return room;
}

void Recounts::lay_over(std::vector<std::uint64_t>& records) {
  if (empty()) return;
  if (!records.empty()) index();
  std::size_t kept = 0;
  for (std::size_t at = 0; at < records.size(); at += words_) {
    if (takes(&records[at])) continue;
    if (kept != at) std::copy_n(&records[at], words_, &records[kept]);
    kept += words_;
  }
  records.resize(kept);
  std::vector<std::uint64_t> room;
  const std::span own = entries(room);
  records.insert(records.end(), own.begin(), own.end());
}

}  // namespace pmtree::detail::spatial
