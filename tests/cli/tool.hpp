#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "support/folder.hpp"

namespace pmtree::cli::test {

/// Runs the built tool from a shell, in a folder of its own.
class Tool : public ::testing::Test {
 protected:
  struct Result {
    int status;
    std::string out;
    std::string err;
  };

  [[nodiscard]] std::filesystem::path path(const std::string& name) const { return folder_.path() / name; }

  void write(const std::string& name, const std::string& text) const { std::ofstream(path(name)) << text; }

  [[nodiscard]] std::string read(const std::string& name) const { return pmtree::testing::read_file(path(name)); }

  [[nodiscard]] Result run(const std::string& script) const {
    write("script", "PATH='" TOOL_FOLDER "':$PATH\nset -e -o pipefail\n" + script);
    const int status = std::system(("cd '" + path("").string() + "' && bash script </dev/null >out 2>err").c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read("out"), read("err")};
  }

  /// The script succeeds with nothing on standard error. Returns its output.
  std::string ok(const std::string& script) {
    const Result result = run(script);
    EXPECT_EQ(result.status, 0) << script;
    EXPECT_EQ(result.err, "") << script;
    return result.out;
  }

  /// The script exits with 2. Returns its standard error.
  std::string fails(const std::string& script) {
    const Result result = run(script);
    EXPECT_EQ(result.status, 2) << script;
    return result.err;
  }

  /// The first field of each line that scan prints, with spaces between.
  std::string keys(const std::string& arguments) {
    return ok("pmtree scan " + arguments + " | cut -f1 | paste -sd' ' | tr -d '\\n'");
  }

  /// Fills store `s`, and the file `lines`, with the records key00001 and so on.
  void load_numbered(int count) {
    EXPECT_EQ(ok("seq -f %06g " + std::to_string(count) + " | sed 's/.*/key&\\tvalue&/' >lines; pmtree load s lines"),
              "stored " + std::to_string(count) + " records\n");
  }

  /// Overwrites the page of store `s` that holds `text`.
  void damage_page_with(const std::string& text) {
    ok("file=$(grep -l " + text + " s/pool-*); at=$(grep -abo -m1 " + text + " $file | sed -n '1s/:.*//p')\n" +
       "head -c 4096 /dev/zero | tr '\\0' x | dd of=$file bs=4096 seek=$((at / 4096)) conv=notrunc status=none");
  }

 private:
  pmtree::testing::Folder folder_;
};

}  // namespace pmtree::cli::test
