// Reads large values without copying them.
//
//   photos NEW_DIR

#include <exception>
#include <iostream>
#include <pmtree/index.hpp>
#include <sstream>
#include <string>
#include <string_view>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: photos NEW_DIR\n";
    return 2;
  }
  std::ostringstream out;
  auto photos = pmtree::Index<std::string, std::string>::open(argv[1]);
  photos.put("dawn.jpg", std::string(500'000, 'x'));
  photos.read("dawn.jpg", [&](std::string_view bytes) { out << bytes.size() << '\n'; });
  for (const std::string_view name : photos.all().keys()) out << name << '\n';
  std::cout << out.str();
  return out.str() == "500000\ndawn.jpg\n" ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "photos: " << error.what() << '\n';
  return 1;
}
