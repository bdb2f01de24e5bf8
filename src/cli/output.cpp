#include "output.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace pmtree::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void complain(std::string_view message) {
  constexpr std::string_view kPrefix = "pmtree: ";
  if (message.starts_with(kPrefix)) message.remove_prefix(kPrefix.size());  // The library's messages have it already.
  std::fputs((std::string(kPrefix) + std::string(message) + '\n').c_str(), stderr);
}

Exit conclude(const std::string& done, const std::optional<std::string>& fault) {
  if (!fault) {
    print(done + '\n');
    return Exit::done;
  }
  complain(*fault);
  complain(done + " before that");
  return Exit::failure;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return std::to_string(count) + ' ' + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace pmtree::cli
