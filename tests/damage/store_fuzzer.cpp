// Damages a store, and makes calls on it. The first byte picks the store and whether it is opened read-only, the next
// six are three calls, and every eight after those are one edit.
#include <array>
#include <cstring>
#include <memory>
#include <span>

#include "damage/victim.hpp"

namespace pmtree::testing {
namespace {

struct Call {
  std::uint8_t number;
  std::uint8_t place;
};

struct Edit {
  std::uint16_t target;  // Which word.
  std::uint16_t other;   // Which word to copy from.
  std::uint8_t kind;
  std::uint8_t shift;
  std::uint16_t operand;
};

void apply(const Edit& edit, const Victim& victim) {
  const Victim::Place target = victim.word(edit.target);
  const std::size_t run = edit.operand % 4096U;
  const std::uint64_t operand = std::uint64_t{edit.operand} << edit.shift % 64;
  std::uint64_t word = 0;
  std::memcpy(&word, victim.read(target, sizeof word).data(), sizeof word);
  switch (edit.kind % 7) {
    case 0:
      word ^= detail::bit(edit.shift % 64U);
      break;
    case 1:
      word += operand;
      break;
    case 2:
      word = operand;
      break;
    case 3:
      return victim.write(target, victim.read(victim.word(edit.other), sizeof word));
    case 4:
      return victim.write(target, victim.read(victim.word(edit.target + edit.shift % 8U), sizeof word));
    case 5:
      return victim.write(target, victim.read(victim.word(edit.other), run));
    default:
      return victim.write(target, std::string(run, static_cast<char>(edit.shift)));
  }
  victim.write(target, {reinterpret_cast<const char*>(&word), sizeof word});
}

}  // namespace
}  // namespace pmtree::testing

/// Recording a stack for each allocation takes a tenth of the time. ASAN_OPTIONS overrides this, to explain a finding.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's own name.
extern "C" const char* __asan_default_options() { return "malloc_context_size=0:quarantine_size_mb=32"; }

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pmtree::testing;
  static std::array<std::unique_ptr<Victim>, kPasts.size()> victims;
  std::array<Call, 3> calls = {};
  if (size < 1 + sizeof calls) return -1;
  std::memcpy(calls.data(), data + 1, sizeof calls);
  const std::size_t which = data[0] % kPasts.size();
  const Past& past = kPasts[which];
  if (!victims[which]) victims[which] = std::make_unique<Victim>(past);
  Victim& victim = *victims[which];

  victim.restore();
  std::size_t edits = 0;
  for (std::span rest(data + 1 + sizeof calls, data + size); rest.size() >= sizeof(Edit);
       rest = rest.subspan(sizeof(Edit))) {
    Edit edit = {};
    std::memcpy(&edit, rest.data(), sizeof edit);
    apply(edit, victim);
    ++edits;
  }
  // After a crash, two edits can forge a torn write. Where no checksum holds, only a reader is sure to end.
  const bool judges = past.closed || (past.is_covered() && edits <= 1);
  const bool read_only = data[0] >= 160 || !judges;
  Caller caller(victim.dir(), past, victim.holdings(), read_only, judges);
  for (const Call call : calls)
    caller.call(call.number % (read_only ? Caller::kReads : Caller::kCalls), call.place * 7U);
  return 0;
}
