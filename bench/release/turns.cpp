// One side of a race between two versions of the library. The sides take short turns, so that the machine's noise falls
// on both alike. It uses only the first release's API.
//
//   pmtree-turns NEW_DIR int|string DURABILITY
//
// Each line of the input is an operation and a count. The answer is a line with the nanoseconds that they took.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <optional>
#include <pmtree/index.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace {

void require(bool holds, const char* failure) {
  if (!holds) throw std::runtime_error(failure);
}

/// A bijection, so the keys are distinct.
std::uint64_t scramble(std::uint64_t number) {
  number *= 0x9e3779b97f4a7c15;
  return (number ^ number >> 32) * 0xd6e8feb86659fd93;
}

/// It holds the keys that are numbered from `first_` up to `end_`.
template <class T>
class Side {
 public:
  Side(const char* dir, const pmtree::Options& options) : index_(Index::open(dir, options)) {}

  void serve() {
    std::string operation;
    for (std::size_t count = 0; std::cin >> operation >> count;) {
      const std::vector<T> keys = choose_keys(operation, count);
      const auto start = std::chrono::steady_clock::now();
      run(operation, keys);
      std::cout << std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() << '\n' << std::flush;
    }
    require(index_.size() == end_ - first_, "the size is wrong");
    index_.close();
  }

 private:
  using Index = pmtree::Index<T, T>;
  static constexpr std::size_t kGroup = 100;

  std::vector<T> choose_keys(std::string_view operation, std::size_t count) {
    const auto next_number = [&] {
      if (operation == "insert") return end_++;
      require(first_ != end_, "the index is empty");
      return operation == "erase" ? first_++ : first_ + (scramble(++draws_) >> 16) % (end_ - first_);
    };
    std::vector<T> keys(count);
    for (T& key : keys) {
      if constexpr (std::is_integral_v<T>) {
        key = scramble(next_number());
      } else {
        key = "user" + std::to_string(scramble(next_number()));
      }
    }
    return keys;
  }

  /// Each key is its own value.
  void run(std::string_view operation, const std::vector<T>& keys) {
    if (operation == "insert" || operation == "update") {
      for (const T& key : keys) index_.put(key, key);
    } else if (operation == "get") {
      for (const T& key : keys) require(index_.get(key) == key, "a get is wrong");
    } else if (operation == "erase") {
      for (const T& key : keys) require(index_.erase(key), "an erase missed");
    } else if (operation == "scan") {
      for (std::size_t at = 0; at < keys.size(); at += kGroup / 10) {
        index_.scan(keys[at], kGroup, [](auto key, auto value) { require(key == value, "a scan is wrong"); });
      }
    } else {
      require(operation == "batch", "the operation is unknown");
      typename Index::Batch batch;
      for (const T& key : keys) {
        batch.put(key, key);
        if (batch.size() < kGroup) continue;
        index_.apply(batch);
        batch.clear();
      }
    }
  }

  Index index_;
  std::uint64_t first_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::optional<pmtree::Durability> mode = argc == 4 ? pmtree::parse_durability(argv[3]) : std::nullopt;
  if (!mode) throw std::runtime_error("usage: pmtree-turns NEW_DIR int|string DURABILITY");
  const pmtree::Options options = {.durability = *mode, .emulate_pmem = true};
  if (std::string_view(argv[2]) == "int") {
    Side<std::uint64_t>(argv[1], options).serve();
  } else {
    Side<std::string>(argv[1], options).serve();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pmtree-turns: " << error.what() << '\n';
  return 1;
}
