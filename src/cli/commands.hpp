#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>

#include "pmtree/options.hpp"
#include "text/csv_records.hpp"

namespace pmtree::cli {

enum class Exit { done = 0, absent_or_problems = 1, failure = 2 };

/// The command line. Each command reads the fields that it declares in main.cpp.
struct Arguments {
  std::filesystem::path dir;
  Options options;
  std::optional<std::string> index;
  bool escaped = false;

  std::optional<std::string> key;
  std::optional<std::string> value;
  std::optional<std::string> value_file;
  bool keys_from_stdin = false;
  bool raw = false;

  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> prefix;
  std::uint64_t limit = std::numeric_limits<std::uint64_t>::max();
  bool reverse = false;
  bool keys_only = false;

  std::string file;
  std::optional<std::string> key_type;
  std::optional<std::string> value_type;
  bool is_csv = false;
  CsvOptions csv;

  std::filesystem::path new_dir;
  bool json = false;
  bool in_detail = false;
};

// Each throws for Exit::failure.

// single_key.cpp
Exit put(const Arguments& arguments);
Exit get(const Arguments& arguments);

// Each in the file of its name.
Exit erase(const Arguments& arguments);
Exit scan(const Arguments& arguments);
Exit dump(const Arguments& arguments);
Exit load(const Arguments& arguments);

// maintenance.cpp
Exit list(const Arguments& arguments);
Exit drop(const Arguments& arguments);
Exit stat(const Arguments& arguments);
Exit check(const Arguments& arguments);
Exit backup(const Arguments& arguments);
Exit compact(const Arguments& arguments);
Exit salvage(const Arguments& arguments);

}  // namespace pmtree::cli
