// One side of a race between two versions of the library. The sides take short turns, so that the machine's noise falls
// on both alike. It uses only the first release's API.
//
//   pmtree-turns NEW_DIR int|string|box DURABILITY
//
// Each line of the input is an operation and a count. The answer is a line with the nanoseconds that they took.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <optional>
#include <pmtree/index.hpp>
#include <pmtree/rtree.hpp>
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

template <class T>
class IndexSide {
 public:
  using Key = T;
  using Table = pmtree::Index<T, T>;

  static Key key_of(std::uint64_t number) {
    if constexpr (std::is_integral_v<T>) {
      return scramble(number);
    } else {
      return "user" + std::to_string(scramble(number));
    }
  }

  /// Each key is its own value.
  static void run(Table& index, std::string_view operation, const std::vector<Key>& keys) {
    if (operation == "insert" || operation == "update") {
      for (const Key& key : keys) index.put(key, key);
    } else if (operation == "get") {
      for (const Key& key : keys) require(index.get(key) == key, "a get is wrong");
    } else if (operation == "erase") {
      for (const Key& key : keys) require(index.erase(key), "an erase missed");
    } else if (operation == "scan") {
      for (std::size_t at = 0; at < keys.size(); at += kGroup / 10) {
        index.scan(keys[at], kGroup, [](auto key, auto value) { require(key == value, "a scan is wrong"); });
      }
    } else {
      require(operation == "batch", "the operation is unknown");
      typename Table::Batch batch;
      for (const Key& key : keys) {
        batch.put(key, key);
        if (batch.size() < kGroup) continue;
        index.apply(batch);
        batch.clear();
      }
    }
  }

 private:
  static constexpr std::size_t kGroup = 100;
};

/// Small boxes, spread evenly over the unit square.
class RTreeSide {
 public:
  using Table = pmtree::RTree<2>;
  using Key = Table::Entry;

  static Key key_of(std::uint64_t number) {
    const double x = static_cast<double>(scramble(2 * number)) * 0x1p-64;
    const double y = static_cast<double>(scramble(2 * number + 1)) * 0x1p-64;
    return {{{x, y}, {x + kSide, y + kSide}}, number};
  }

  static void run(Table& tree, std::string_view operation, const std::vector<Key>& entries) {
    if (operation == "insert") {
      for (const auto& [box, id] : entries) tree.insert(box, id);
    } else if (operation == "erase") {
      for (const auto& [box, id] : entries) require(tree.erase(box, id), "an erase missed");
    } else if (operation == "nearest") {
      for (const Key& entry : entries) require(!tree.nearest(entry.box.min, 10).empty(), "nothing is near");
    } else {
      require(operation == "window", "the operation is unknown");
      for (const auto& [box, id] : entries) {
        const Table::Box window = {box.min, {box.min[0] + kWindow, box.min[1] + kWindow}};
        require(tree.intersecting(window, [](const Key&) {}) != 0, "a window is empty");
      }
    }
  }

 private:
  static constexpr double kSide = 1e-4;
  static constexpr double kWindow = 0.014;  // It meets about 100 of 500,000 boxes.
};

template <class Side>
void serve(const char* dir, const pmtree::Options& options) {
  auto table = Side::Table::open(dir, options);
  // The table holds the keys that are numbered from `first` up to `end`.
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  std::uint64_t draws = 0;
  std::string operation;
  const auto next_number = [&] {
    if (operation == "insert") return end++;
    require(first != end, "the table is empty");
    return operation == "erase" ? first++ : first + (scramble(++draws) >> 16) % (end - first);
  };
  for (std::size_t count = 0; std::cin >> operation >> count;) {
    std::vector<typename Side::Key> keys(count);
    for (auto& key : keys) key = Side::key_of(next_number());
    const auto start = std::chrono::steady_clock::now();
    Side::run(table, operation, keys);
    std::cout << std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() << '\n' << std::flush;
  }
  require(table.size() == end - first, "the size is wrong");
  table.close();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::optional<pmtree::Durability> mode = argc == 4 ? pmtree::parse_durability(argv[3]) : std::nullopt;
  if (!mode) throw std::runtime_error("usage: pmtree-turns NEW_DIR int|string|box DURABILITY");
  const pmtree::Options options = {.durability = *mode, .emulate_pmem = true};
  if (const std::string_view keys = argv[2]; keys == "int") {
    serve<IndexSide<std::uint64_t>>(argv[1], options);
  } else if (keys == "string") {
    serve<IndexSide<std::string>>(argv[1], options);
  } else {
    require(keys == "box", "the kind of key is unknown");
    serve<RTreeSide>(argv[1], options);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pmtree-turns: " << error.what() << '\n';
  return 1;
}
