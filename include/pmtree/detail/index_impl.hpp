// The longer members of Index, kept out of the header that callers read.
#pragma once

#include <algorithm>
#include <array>

#include "pmtree/detail/data/view_sink.hpp"
#include "pmtree/index.hpp"

namespace pmtree {

template <class Key, class Value>
Index<Key, Value> detail::open_index(const std::filesystem::path& dir, const Options& options,
                                     const Environment& environment) {
  return reporting_memory(dir, [&] { return Index<Key, Value>(dir, options, environment); });
}

template <class Key, class Value>
template <class F>
bool Index<Key, Value>::read(const key_view& key, F&& visit) const {
  if constexpr (detail::kIsBytes<Value>) {
    detail::ViewSink sink(engine_->storage());
    if (!engine_->get(Encoding::encode_key(key), sink)) return false;
    visit(sink.result());
    return true;
  } else {
    const std::optional<Value> value = get(key);
    if (value) visit(*value);
    return value.has_value();
  }
}

template <class Key, class Value>
void Index<Key, Value>::get_many_from(detail::IndexEngine<Layout>& engine, std::span<const key_view> keys,
                                      std::span<std::optional<Value>> results, const detail::ListedSnapshot* snapshot) {
  constexpr std::size_t kGroup = detail::IndexEngine<Layout>::kGroup;
  if (results.size() < keys.size()) detail::fail_span_sizes(engine.storage().path());
  std::array<typename Encoding::EncodedKey, kGroup> encoded;
  std::array<typename Layout::LookupKey, kGroup> lookups;
  for (std::size_t first = 0; first < keys.size(); first += kGroup) {
    const std::size_t count = std::min(kGroup, keys.size() - first);
    for (std::size_t at = 0; at < count; ++at) {
      encoded[at] = Encoding::encode_key(keys[first + at]);
      lookups[at] = typename Layout::LookupKey(encoded[at]);
      results[first + at].reset();
    }
    engine.template get_group<typename Encoding::Sink>(
        {lookups.data(), count}, snapshot,
        [&](std::size_t at, auto& sink) { results[first + at].emplace(sink.result()); });
  }
}

template <class Key, class Value>
template <class F>
std::size_t Index<Key, Value>::scan(const key_view& from, std::size_t limit, F&& visit) const {
  detail::IndexScanner<Layout> scanner(*engine_);
  if (limit == 0) return 0;
  const unsigned replacements = engine_.replacements();
  std::size_t count = 0;
  for (auto page = scanner.seek({kForward, Encoding::encode_key(from)}, limit); !page.empty();
       page = scanner.more(limit - count)) {
    for (const auto& stored : page) {
      ++count;
      if (!Encoding::call(visit, scanner.whole(stored))) return count;
    }
    if (count == limit) break;
    if (!is_open() || engine_.replacements() != replacements) detail::fail_closed();  // By `visit`.
  }
  return count;
}

template <class Key, class Value>
template <class... Leading>
auto Index<Key, Value>::encode_prefix(const Leading&... leading) {
  if constexpr (detail::kIsBytes<Key>) {
    static_assert(sizeof...(Leading) == 1, "a string key has one prefix");
    return std::string_view(leading...);
  } else {
    std::string bytes;
    KeyCodec<Key>::encode_leading(bytes, leading...);
    return bytes;
  }
}

}  // namespace pmtree
