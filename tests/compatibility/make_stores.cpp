// Writes an archive of each specimen, in today's format, into the current folder. It replaces none.
#include <fstream>
#include <iostream>

#include "compatibility/archive.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "support/folder.hpp"

int main() try {
  using namespace pmtree::testing;
  const std::string prefix = "format" + std::to_string(pmtree::detail::kFormatVersion) + "_";
  for (const Specimen& specimen : all_specimens()) {
    const std::filesystem::path archive = std::filesystem::absolute(prefix + specimen.name + ".tar.xz");
    if (std::filesystem::exists(archive)) continue;
    const Folder folder;
    std::ofstream(folder.path() / "records") << listing_of(specimen.build(folder.path() / "store"));
    if (!run_tar(folder.path(), "cJf '" + archive.string() + "' records store")) return 1;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
