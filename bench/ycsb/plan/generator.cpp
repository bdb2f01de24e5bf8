#include "plan/generator.hpp"

#include <algorithm>
#include <charconv>

namespace ycsb {
namespace {

/// YCSB draws zipfian ranks over this many items whatever the store holds, then hashes them onto records.
constexpr std::uint64_t kScrambledItems = 10'000'000'000;

double to_unit(std::uint64_t bits) { return static_cast<double>(bits >> 11) * 0x1p-53; }

std::uint64_t share_of(std::uint64_t whole, double share) {
  return static_cast<std::uint64_t>(static_cast<double>(whole) * share);
}

}  // namespace

std::uint64_t ycsb_hash(std::uint64_t number) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (unsigned shift = 0; shift < 64; shift += 8) hash = (hash ^ ((number >> shift) & 0xff)) * 0x100000001b3;
  return static_cast<std::int64_t>(hash) < 0 ? 0 - hash : hash;
}

Generator::Generator(Workload workload, KeyType keys, std::uint64_t records, std::uint64_t stream)
    : workload_(std::move(workload)),
      keys_(keys),
      initial_records_(records),
      records_(records),
      zipfian_modulus_(records + share_of(2 * workload_.operations, workload_.share(Kind::insert)) + 1),
      random_(workload_.seed ^ ycsb_hash(stream)),
      popularity_(workload_.distribution == Distribution::latest ? records : kScrambledItems,
                  workload_.zipfian_constant),
      scan_lengths_(workload_.max_scan - workload_.min_scan + 1, workload_.zipfian_constant) {}

Generator::Draw Generator::next() {
  const Kind kind = choose_kind();
  if (kind != Kind::insert) return draw(kind, choose_record());
  if (workload_.distribution == Distribution::latest) popularity_.add_item();
  return next_insert();
}

Generator::Draw Generator::next_insert() { return draw(Kind::insert, records_++); }

double Generator::unit() { return to_unit(random_()); }

Kind Generator::choose_kind() {
  double left = unit();
  std::size_t chosen = 0;
  for (std::size_t kind = 0; kind < kKinds && left >= 0; ++kind) {
    if (workload_.proportions[kind] > 0) chosen = kind;
    left -= workload_.proportions[kind];
  }
  return static_cast<Kind>(chosen);
}

std::uint64_t Generator::choose_record() {
  switch (workload_.distribution) {
    case Distribution::zipfian:
      for (;;) {
        const std::uint64_t record = ycsb_hash(popularity_.rank(unit())) % zipfian_modulus_;
        if (record < records_) return record;
      }
    case Distribution::latest:
      return records_ - 1 - popularity_.rank(unit());
    case Distribution::hotspot: {
      const std::uint64_t hot = share_of(initial_records_, workload_.hot_data);
      return hot > 0 && unit() < workload_.hot_operations ? below(hot) : hot + below(initial_records_ - hot);
    }
    case Distribution::sequential:
      return sequence_++ % initial_records_;
    case Distribution::uniform:
      break;
  }
  return below(initial_records_);
}

std::uint32_t Generator::choose_scan_length() {
  const std::uint64_t extra = workload_.scan_distribution == Distribution::zipfian
                                  ? scan_lengths_.rank(unit())
                                  : below(workload_.max_scan - workload_.min_scan + 1);
  return workload_.min_scan + static_cast<std::uint32_t>(extra);
}

std::uint64_t Generator::key_number(std::uint64_t record) const {
  if (workload_.order == InsertOrder::ordered) return record;
  const std::uint64_t hash = ycsb_hash(record);
  if (workload_.order == InsertOrder::hashed) return hash;
  constexpr std::uint64_t kRange = std::uint64_t{1} << 63;
  const std::uint64_t hot = share_of(kRange, workload_.hot_data);
  const bool is_hot = to_unit(ycsb_hash(hash) << 1) < workload_.hot_operations;
  return is_hot ? hash % hot : hot + hash % (kRange - hot);
}

Generator::Draw Generator::draw(Kind kind, std::uint64_t record) {
  Request request{.kind = kind, .scan_length = kind == Kind::scan ? choose_scan_length() : 0};
  if (keys_ == KeyType::integer) {
    request.number = key_number(record);
  } else {
    std::array<char, 20> digits{};
    const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), key_number(record)).ptr;
    const auto count = static_cast<std::size_t>(end - digits.data());
    text_ = workload_.key_prefix;
    text_.append(std::max(workload_.key_digits, count) - count, '0').append(digits.data(), count);
    request.text = text_;
  }
  return {request, record};
}

}  // namespace ycsb
