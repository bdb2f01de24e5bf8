// The code of the guide and of the page on operations, with a check of what it prints.
//
//   guide NEW_DIR

#include <array>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <optional>
#include <pmtree/index.hpp>
#include <ranges>
#include <sstream>
#include <string>
#include <tuple>

struct Date {
  std::int16_t year;
  std::uint8_t month;
  std::uint8_t day;
};

template <>
struct pmtree::KeyCodec<Date> {
  using Fields = std::tuple<std::int16_t, std::uint8_t, std::uint8_t>;
  static constexpr std::size_t size = KeyCodec<Fields>::size;
  static std::string name() { return "guide.Date"; }
  static void encode(const Date& date, std::string& out) { out += encode_key(Fields(date.year, date.month, date.day)); }
  static Date decode(std::string_view bytes) { return std::make_from_tuple<Date>(decode_key<Fields>(bytes)); }
};

namespace {

using Stock = pmtree::Index<std::string, std::uint64_t>;

Stock open_write_and_read(const std::filesystem::path& dir, std::ostream& out) {
  Stock stock = Stock::open(dir / "stock");
  stock.put("apple", 12);
  stock.put("apricot", 3);
  stock.insert("banana", 7);  // Only if absent; update() only if present.
  stock.erase("cherry");      // False: it was not there.
  if (const std::optional<std::uint64_t> count = stock.get("apple")) out << *count << '\n';
  return stock;
}

void read_in_order(const Stock& stock, std::ostream& out) {
  for (const auto [name, count] : stock.range("a", "b")) out << name << ' ' << count << '\n';
  for (const auto name : stock.prefix("ap").reversed() | std::views::keys) out << name << '\n';

  stock.scan("b", 100, [&](std::string_view name, std::uint64_t count) { out << name << ' ' << count << '\n'; });

  Stock::Cursor cursor = stock.cursor();
  cursor.seek_for_prev("avocado");
  if (cursor.valid()) out << cursor.key() << '\n';
}

void change_several_keys(Stock& stock, std::ostream& out) {
  Stock::Batch batch;
  batch.erase("banana");
  batch.put("plantain", 7);
  stock.apply(batch);

  std::optional<std::uint64_t> apples = stock.get("apple");
  while (apples && !stock.compare_exchange("apple", *apples, *apples + 1)) apples = stock.get("apple");

  for (const auto [name, count] : stock.all()) out << name << ' ' << count << '\n';
}

void use_compound_keys(const std::filesystem::path& dir, std::ostream& out) {
  struct Reading {
    float celsius;
    float humidity;
  };
  auto readings = pmtree::Index<std::tuple<std::string, Date>, Reading>::open(dir / "readings");
  readings.put({"roof", {2024, 3, 1}}, {4.5F, 0.8F});
  readings.put({"roof", {2023, 12, 31}}, {-2.0F, 0.6F});
  readings.put({"cellar", {2024, 3, 1}}, {11.0F, 0.7F});
  for (const auto& [key, reading] : readings.prefix("roof")) out << reading.celsius << '\n';
}

void work_in_bulk(const std::filesystem::path& dir, std::ostream& out) {
  const pmtree::Options options = {.durability = pmtree::Durability::process, .max_bytes = 1 << 30};
  auto squares = pmtree::Index<std::uint64_t, std::uint64_t>::open(dir / "squares", options);

  const auto square = [](std::uint64_t number) { return std::pair(number, number * number); };
  squares.bulk_load(std::views::iota(0U, 100'000U) | std::views::transform(square));

  const std::array<std::uint64_t, 3> keys = {12, 200'000, 300};
  std::array<std::optional<std::uint64_t>, 3> values;
  squares.get_many(keys, values);

  const std::size_t erased = squares.erase_range(1000, 100'000);

  for (const auto& value : values) out << value.value_or(0) << '\n';
  out << erased << '\n';
}

void back_up(const Stock& stock, const std::filesystem::path& dir, std::ostream& out) {
  stock.backup(dir / "copy");
  const pmtree::CheckReport report = Stock::open(dir / "copy").check();
  for (const std::string& problem : report.problems) out << problem << '\n';
}

void handle_failures(const std::filesystem::path& dir, std::ostream& out) {
  try {
    Stock::open(dir / "absent", {.create_if_missing = false}).close();
  } catch (const pmtree::Error& error) {
    if (error.code() != pmtree::Errc::not_found) throw;
    out << "no store yet\n";
  }
}

constexpr std::string_view kExpected =
    "12\n"
    "apple 12\napricot 3\napricot\napple\nbanana 7\napricot\n"
    "apple 13\napricot 3\nplantain 7\n"
    "-2\n4.5\n"
    "144\n0\n90000\n99000\n"
    "no store yet\n";

/// Compiled and not run, since it needs persistent memory on two NUMA nodes.
[[maybe_unused]] void open_on_two_nodes() {
  pmtree::Options options;
  options.numa_dirs = {"/mnt/pmem0/pools", "/mnt/pmem1/pools"};
  auto index = pmtree::Index<std::uint64_t, std::uint64_t>::open("/mnt/pmem0/store", options);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: guide NEW_DIR\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  const std::filesystem::path dir = argv[1];
  std::ostringstream out;
  Stock stock = open_write_and_read(dir, out);
  read_in_order(stock, out);
  change_several_keys(stock, out);
  use_compound_keys(dir, out);
  work_in_bulk(dir, out);
  back_up(stock, dir, out);
  handle_failures(dir, out);
  std::cout << out.str();
  if (out.str() != kExpected) throw std::runtime_error("that is not the expected output");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "guide: " << error.what() << '\n';
  return 1;
}
