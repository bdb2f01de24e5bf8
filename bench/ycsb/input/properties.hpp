#pragma once

#include <functional>
#include <istream>
#include <map>
#include <string>
#include <string_view>

namespace ycsb {

struct Property {
  std::string value;
  std::string origin;  ///< "file:line", or `kCommandLine`.
};

inline constexpr std::string_view kCommandLine = "-p";

using Properties = std::map<std::string, Property, std::less<>>;

/// Reads a Java properties file over what `properties` holds.
void read_properties(std::istream& in, const std::string& name, Properties& properties);

/// Applies one `-p name=value`.
void assign_property(std::string_view assignment, Properties& properties);

}  // namespace ycsb
