#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trial.hpp"

namespace disk {

// Each runs those of its phases that the trial wants.
void run_warm(const Trial& trial);

/// Phases that share stores or code. A group's name stands for all its phases.
struct Group {
  std::string name;
  std::vector<std::string> phases;
  void (*run)(const Trial&);
};

inline std::vector<Group> groups() {
  return {
      {"warm", {"put", "get", "seek", "overwrite", "batch"}, run_warm},
  };
}

}  // namespace disk
