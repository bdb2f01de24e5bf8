#include "crash/subject.hpp"

#include <array>
#include <type_traits>
#include <utility>

#include "pmtree/detail/buffer/write_buffer.hpp"
#include "pmtree/detail/storage/heap.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/index.hpp"

namespace pmtree::testing {
namespace {

template <class T>
class IndexSubject final : public Subject {
 public:
  explicit IndexSubject(const Machine& machine)
      : index_(detail::open_index<T, T>(machine.dir, machine.options, machine.environment)) {}

  void put(const std::string& key, const std::string& value) override { index_.put(in(key), in(value)); }
  bool insert(const std::string& key, const std::string& value) override { return index_.insert(in(key), in(value)); }
  bool update(const std::string& key, const std::string& value) override { return index_.update(in(key), in(value)); }
  bool erase(const std::string& key) override { return index_.erase(in(key)); }
  bool compare_exchange(const std::string& key, const std::string& expected, const std::string& desired) override {
    return index_.compare_exchange(in(key), in(expected), in(desired));
  }
  std::size_t erase_range(const std::string& from, const std::string& to) override {
    return index_.erase_range(in(from), in(to));
  }

  void apply(const std::vector<Change>& batch) override {
    typename Index<T, T>::Batch own;
    for (const auto& [key, value] : batch) {
      if (value) {
        own.put(in(key), in(*value));
      } else {
        own.erase(in(key));
      }
    }
    index_.apply(own);
  }

  void bulk_load(const std::vector<Change>& ascending) override {
    std::vector<std::pair<T, T>> pairs;
    pairs.reserve(ascending.size());
    for (const auto& [key, value] : ascending) pairs.emplace_back(in(key), in(*value));
    index_.bulk_load(pairs);
  }

  void sync() override { index_.sync(); }
  void close() override { index_.close(); }
  [[nodiscard]] bool is_open() const override { return index_.is_open(); }

  [[nodiscard]] std::optional<std::string> get(const std::string& key) const override {
    const std::optional<T> value = index_.get(in(key));
    return value ? std::optional(out(*value)) : std::nullopt;
  }

  [[nodiscard]] Contents contents() const override {
    Contents contents;
    index_.scan(View(), SIZE_MAX, [&](View key, View value) {
      std::string own = out(key);
      require(contents.empty() || contents.rbegin()->first < own, "a scan is out of order");
      contents.emplace_hint(contents.end(), std::move(own), out(value));
    });
    return contents;
  }

  [[nodiscard]] std::uint64_t size() const override { return index_.size(); }
  [[nodiscard]] Stats stats() const override { return index_.stats(); }
  [[nodiscard]] CheckReport check() const override { return index_.check(); }

  void catch_up() override { detail::engine_of(index_).tree().forest().updater().catch_up(); }
  void split_early() override { detail::engine_of(index_).tree().forest().split_noted(); }
  void drain_step() override { detail::engine_of(index_).buffer()->drain_step(); }
  [[nodiscard]] detail::Storage& storage() override { return detail::engine_of(index_).storage(); }

 private:
  using View = typename Index<T, T>::key_view;

  static View in(const std::string& bytes) {
    if constexpr (std::is_integral_v<T>) {
      T number = 0;
      for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
      return number;
    } else {
      return bytes;
    }
  }
  static std::string out(View view) {
    if constexpr (std::is_integral_v<T>) {
      return big_endian(view);
    } else {
      return std::string(view);
    }
  }

  Index<T, T> index_;
};

}  // namespace

std::string big_endian(std::uint64_t number) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

const Files& empty_store(Layout layout) {
  static std::array<Files, 2> made;
  Files& files = made.at(static_cast<std::size_t>(layout));
  if (files.empty()) {
    Simulator simulator({}, {.point_share = 0}, {});
    Subject::open(layout, simulator.boot(Durability::sync))->close();
    files = simulator.files();
  }
  return files;
}

std::unique_ptr<Subject> Subject::open(Layout layout, const Machine& machine) {
  if (layout == Layout::words) return std::make_unique<IndexSubject<std::uint64_t>>(machine);
  return std::make_unique<IndexSubject<std::string>>(machine);
}

void Subject::exhaust_pools() {
  for (const detail::Layer layer : {detail::Layer::data, detail::Layer::overflow}) {
    for (std::size_t bytes = detail::kChunkBytes; bytes >= detail::kLineBytes; bytes /= 2) {
      while (storage().heap().try_reserve(layer, bytes)) {
      }
    }
  }
}

}  // namespace pmtree::testing
