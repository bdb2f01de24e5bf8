// pmtree-leveldb, the converter's command line.
#include <exception>
#include <iostream>
#include <string_view>
#include <vector>

#include "convert.hpp"

namespace pmtree::ldb {
namespace {

constexpr std::string_view kUsage =
    "Usage: pmtree-leveldb import OLD NEW   Copies a LevelDB database into pmtree's format\n"
    "       pmtree-leveldb export OLD NEW   Copies it back\n"
    "OLD must not be in use, and NEW must not exist. NEW appears only when it is complete.\n";

int run(const std::vector<std::string_view>& arguments) {
  if (arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h")) {
    std::cout << kUsage;
    return 0;
  }
  if (arguments.size() != 3 || (arguments[0] != "import" && arguments[0] != "export")) {
    std::cerr << kUsage;
    return 2;
  }
  const std::uint64_t count =
      (arguments[0] == "import" ? import_database : export_database)(arguments[1], arguments[2]);
  std::cout << "records copied: " << count << '\n';
  return 0;
}

}  // namespace
}  // namespace pmtree::ldb

int main(int argc, char** argv) {
  try {
    return pmtree::ldb::run({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::cerr << "pmtree-leveldb: " << failure.what() << '\n';
    return 2;
  }
}
