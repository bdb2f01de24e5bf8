// The longer members of Index::View, kept out of the header that callers read.
#pragma once

#include "pmtree/detail/data/view_sink.hpp"
#include "pmtree/view.hpp"

namespace pmtree {

template <class Key, class Value>
std::optional<Value> Index<Key, Value>::View::copy_of(const detail::SharedValue& value) {
  if (!value.is_present()) return std::nullopt;
  return detail::reporting_memory(
      "get", [&] { return std::optional<Value>(Encoding::decode_value(Layout::value_from_bytes(value.bytes()))); });
}

template <class Key, class Value>
template <class F>
bool Index<Key, Value>::View::read(const key_view& key, F&& visit) const {
  if constexpr (detail::kIsBytes<Value>) {
    const auto encoded = Encoding::encode_key(key);
    detail::ViewSink sink(viewpoint_.engine().storage());
    const bool live = !viewpoint_.is_copied() && viewpoint_.engine().get(encoded, sink, viewpoint_.listed());
    const std::optional<detail::SharedValue> other = viewpoint_.override_of(encoded);
    const bool found = other ? other->is_present() : live;
    if (found) visit(other ? other->bytes() : sink.result());
    return found;
  } else {
    const std::optional<Value> value = get(key);
    if (value) visit(*value);
    return value.has_value();
  }
}

template <class Key, class Value>
void Index<Key, Value>::View::get_many(std::span<const key_view> keys, std::span<std::optional<Value>> results) const {
  auto& engine = viewpoint_.engine();
  const auto give = [&](std::size_t at, std::optional<Value> value) {  // A Value need not be assignable.
    results[at].reset();
    if (value) results[at].emplace(std::move(*value));
  };
  if (viewpoint_.is_copied() && results.size() >= keys.size()) {
    for (std::size_t at = 0; at < keys.size(); ++at) give(at, get(keys[at]));
    return;
  }
  get_many_from(engine, keys, results, viewpoint_.listed());
  if (viewpoint_.is_present_state()) return;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    if (const auto other = viewpoint_.override_of(Encoding::encode_key(keys[at]))) give(at, copy_of(*other));
  }
}

template <class Key, class Value>
template <class F>
std::size_t Index<Key, Value>::View::scan(const key_view& from, std::size_t limit, F&& visit) const {
  std::size_t count = 0;
  viewpoint_.scan(Encoding::encode_key(from), limit, [&](auto run, detail::IndexScanner<Layout>& live) {
    std::size_t calls = 0;  // Apart from `count`, so that it stays in a register.
    bool goes_on = true;
    while (goes_on && calls < run.size()) goes_on = Encoding::call(visit, live.whole(run[calls++]));
    count += calls;
    return goes_on;
  });
  return count;
}

}  // namespace pmtree
