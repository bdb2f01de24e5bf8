#include "plan/planner.hpp"

#include <algorithm>

#include "input/line_reader.hpp"
#include "plan/word.hpp"

namespace ycsb {
namespace {

using KeyView = std::pair<std::uint64_t, std::string_view>;

std::uint64_t tag_of_either(const KeyView& key) { return key.second.empty() ? tag_of(key.first) : tag_of(key.second); }

}  // namespace

Planner::Planner(KeyType keys, std::size_t value_bytes, std::size_t threads) {
  plan_.keys = keys;
  plan_.value_bytes = value_bytes;
  plan_.threads = threads;
}

void Planner::begin_phase(std::string name, ReadStyle reads, std::uint64_t expected_operations) {
  if (plan_.phases.size() == kMaxPhases) {
    throw InputError("a run takes at most " + std::to_string(kMaxPhases - 1) + " workloads");
  }
  Phase& phase = plan_.phases.emplace_back();
  phase.name = std::move(name);
  phase.reads = reads;
  phase.lanes.resize(plan_.threads);
  const std::uint64_t even_share = expected_operations / plan_.threads;
  for (Lane& lane : phase.lanes) lane.operations.reserve(even_share + even_share / 16 + 1);
  greatest_before_phase_ = greatest_;
  if (contents_.records > 0) phase.last_tags.push_back(tag_of_either(greatest_));
}

void Planner::add(const Request& request, KeyState& state) {
  Phase& phase = plan_.phases.back();
  const auto phase_number = static_cast<std::uint8_t>(plan_.phases.size());
  const bool present = state.version != 0;
  if (!present && state.owned_in_phase != phase_number) {
    state.owned_in_phase = phase_number;
    state.owner = static_cast<std::uint16_t>(new_keys_dealt_++ % plan_.threads);
  }
  Lane& lane = phase.lanes[state.owned_in_phase == phase_number ? state.owner : others_dealt_++ % plan_.threads];

  // RocksDB has no insert that can fail, so for every engine a trace's second INSERT of a key is an overwrite.
  const Kind kind = request.kind == Kind::insert && present ? Kind::update : request.kind;
  lane.operations.push_back({.key = request.text.empty() ? request.number : lane.text.size(),
                             .scan_length = request.scan_length,
                             .key_size = static_cast<std::uint16_t>(request.text.size()),
                             .kind = kind,
                             .version = state.version});
  lane.text += request.text;
  plan_.longest_key = std::max(plan_.longest_key, request.text.empty() ? sizeof request.number : request.text.size());
  ++phase.operations;
  ++phase.counts[static_cast<std::size_t>(kind)];

  if (kind != Kind::read && kind != Kind::scan) {
    phase.writes = true;
    if (!present) note_new_key(request);
    contents_.version_sum -= state.version;
    state.version = next_version(state.version);
    contents_.version_sum += state.version;
  }
  phase.after = contents_;
}

void Planner::note_new_key(const Request& request) {
  const KeyView key{request.number, request.text};
  const std::uint64_t tag = tag_of_either(key);
  ++contents_.records;
  contents_.tag_sum += tag;
  contents_.payload_bytes += (request.text.empty() ? sizeof request.number : request.text.size()) + plan_.value_bytes;
  if (key >= KeyView(greatest_before_phase_)) plan_.phases.back().last_tags.push_back(tag);
  if (key > KeyView(greatest_)) greatest_ = key;
}

Plan Planner::finish() && {
  std::erase_if(plan_.phases, [](const Phase& phase) { return phase.operations == 0; });
  for (Phase& phase : plan_.phases) {
    if (phase.counts[static_cast<std::size_t>(Kind::scan)] == 0) phase.last_tags = std::vector<std::uint64_t>();
    std::ranges::sort(phase.last_tags);
  }
  return std::move(plan_);
}

}  // namespace ycsb
