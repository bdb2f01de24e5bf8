// Wing and Gong's search over the orders that real time allows, visiting no state twice.
#include "concurrency/history.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

namespace pmtree::testing {
namespace {

/// The calls before `next` have taken effect, except those in `open`.
struct State {
  std::size_t next = 0;
  std::uint64_t value = kAbsent;
  std::vector<std::size_t> open = {};  // The first to end comes last.

  friend bool operator<(const State& a, const State& b) {
    return std::tie(a.next, a.value, a.open) < std::tie(b.next, b.value, b.open);
  }
};

/// Opens every call that may come next. One that only reads, and is right now, can lose nothing by going at once.
void advance(State& state, const std::vector<Call>& calls) {
  const auto is_settled = [&](std::size_t at) { return !calls[at].wrote && calls[at].met.allows(state.value); };
  const auto ends_later = [&](std::size_t a, std::size_t b) { return calls[a].ended > calls[b].ended; };
  std::vector<std::size_t>& open = state.open;
  std::erase_if(open, is_settled);
  for (; state.next < calls.size() && (open.empty() || calls[state.next].began < calls[open.back()].ended);
       ++state.next) {
    if (is_settled(state.next)) continue;
    open.insert(std::upper_bound(open.begin(), open.end(), state.next, ends_later), state.next);
  }
}

std::string describe(const State& state, const std::vector<Call>& calls) {
  std::string text = "with the value at " + std::to_string(state.value) + ", no order suits:";
  for (const std::size_t at : state.open) {
    const Call& call = calls[at];
    text += "\n  from " + std::to_string(call.began) + " to " + std::to_string(call.ended);
    if (call.met.relation != Met::anything) {
      text += (call.met.relation == Met::exactly ? " met " : " did not meet ") + std::to_string(call.met.value);
    }
    if (call.wrote) text += " wrote " + std::to_string(*call.wrote);
  }
  return text;
}

}  // namespace

std::optional<std::string> find_violation(std::vector<Call> calls) {
  std::sort(calls.begin(), calls.end(), [](const Call& a, const Call& b) { return a.began < b.began; });
  std::set<State> visited;
  State furthest;
  for (std::vector<State> stack(1); !stack.empty();) {
    State state = std::move(stack.back());
    stack.pop_back();
    advance(state, calls);
    if (state.open.empty()) return std::nullopt;
    if (!visited.insert(state).second) continue;
    if (state.next >= furthest.next) furthest = state;
    for (const std::size_t at : state.open) {
      if (!calls[at].wrote || !calls[at].met.allows(state.value)) continue;
      State& after = stack.emplace_back(state);
      after.value = *calls[at].wrote;
      std::erase(after.open, at);
    }
  }
  return describe(furthest, calls);
}

}  // namespace pmtree::testing
