#include "support/ledger.hpp"

#include <algorithm>
#include <stdexcept>

namespace pmtree::testing {
namespace {

bool agrees(const Contents& contents, const Change& change) {
  const auto found = contents.find(change.key);
  return found == contents.end() ? !change.value : change.value == found->second;
}

[[noreturn]] void fail_on(const std::string& key, const std::string& cause) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : key.substr(0, 24)) hex += {kDigits[byte >> 4 & 15], kDigits[byte & 15]};
  throw std::runtime_error("key " + hex + " (" + std::to_string(key.size()) + " bytes) " + cause);
}

}  // namespace

void Ledger::begin(std::vector<Change> changes, Survives survives, unsigned writer) {
  std::erase_if(changes, [&](const Change& change) { return agrees(done_, change); });
  flights_[writer] = {std::move(changes), survives};
  ++serial_;
}

void Ledger::end(unsigned writer) {
  for (const Change& change : flights_.at(writer).changes) apply(change);
  flights_.erase(writer);
}

bool Ledger::holds(const Change& change) const { return agrees(done_, change); }

std::vector<std::string> Ledger::keys_in_flight() const {
  std::vector<std::string> keys;
  for (const auto& [writer, flight] : flights_) {
    for (const Change& change : flight.changes) keys.push_back(change.key);
  }
  return keys;
}

void Ledger::witness(const Change& seen) {
  for (auto& [writer, flight] : flights_) {
    for (std::size_t at = flight.witnessed; at < flight.changes.size(); ++at) {
      if (flight.changes[at].key == seen.key && flight.changes[at].value == seen.value) flight.witnessed = at + 1;
    }
  }
}

void Ledger::settle(const Contents& found) {
  for (const auto& [writer, flight] : std::exchange(flights_, {})) {
    std::size_t kept = 0;
    for (; kept < flight.changes.size() && agrees(found, flight.changes[kept]); ++kept) apply(flight.changes[kept]);
    if (kept < flight.witnessed) fail_on(flight.changes[kept].key, "has lost a write that a reader saw");
    if (flight.survives == Survives::all_or_nothing && kept != 0 && kept != flight.changes.size()) {
      fail_on(flight.changes[kept].key, "was left out of an operation that took effect");
    }
  }
  const auto [expected, actual] = std::mismatch(done_.begin(), done_.end(), found.begin(), found.end());
  if (expected != done_.end() && !found.contains(expected->first)) fail_on(expected->first, "is missing");
  if (actual == found.end()) return;
  fail_on(actual->first, done_.contains(actual->first) ? "has the wrong value" : "should be absent");
}

void Ledger::apply(const Change& change) {
  if (change.value) {
    done_[change.key] = *change.value;
  } else {
    done_.erase(change.key);
  }
}

}  // namespace pmtree::testing
