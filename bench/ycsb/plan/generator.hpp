#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "input/workload.hpp"
#include "plan/request.hpp"
#include "plan/zipfian.hpp"

namespace ycsb {

/// The absolute value of the signed FNV-1a-64 hash of `number`'s little-endian bytes.
std::uint64_t ycsb_hash(std::uint64_t number);

/// Draws one workload's requests. Records are numbered from 0 in the order of their insertion.
class Generator {
 public:
  struct Draw {
    Request request;  ///< Its text lasts until the next draw.
    std::uint64_t record;
  };

  /// The store already holds `records` records. Generators that differ in `stream` draw independently.
  Generator(Workload workload, KeyType keys, std::uint64_t records, std::uint64_t stream);

  Draw next();
  Draw next_insert();

 private:
  double unit();
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  Kind choose_kind();
  std::uint64_t choose_record();
  std::uint32_t choose_scan_length();
  [[nodiscard]] std::uint64_t key_number(std::uint64_t record) const;
  Draw draw(Kind kind, std::uint64_t record);

  Workload workload_;
  KeyType keys_;
  std::uint64_t initial_records_;
  std::uint64_t records_;
  std::uint64_t zipfian_modulus_;
  std::uint64_t sequence_ = 0;
  std::mt19937_64 random_;
  Zipfian popularity_;
  Zipfian scan_lengths_;
  std::string text_;
};

}  // namespace ycsb
