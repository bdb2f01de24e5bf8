#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "trial.hpp"

namespace disk {

// Each runs those of its phases that the trial wants.
void run_recovery(const Trial& trial);
void run_warm(const Trial& trial);
void run_cold(const Trial& trial);
void run_stalls(const Trial& trial);
void run_small(const Trial& trial);
void run_queue(const Trial& trial);
void run_memory(const Trial& trial);

/// Phases that share stores or code. A group's name stands for all its phases.
struct Group {
  std::string name;
  std::vector<std::string> phases;
  void (*run)(const Trial&);
};

/// In the order in which they run. Recovery forks, so it comes before any engine has started a thread.
inline std::vector<Group> groups() {
  return {
      {"recovery", {"kill"}, run_recovery},
      {"warm", {"put", "get", "seek", "overwrite", "batch"}, run_warm},
      {"cold",
       {"ascending", "cold-get", "cold-scan", "cold-check", "cold-backup", "cold-dump", "cold-put", "bulk-load",
        "scattered-scan"},
       run_cold},
      {"stalls", {"mixed", "writers"}, run_stalls},
      {"small", {"create", "reopen"}, run_small},
      {"cliffs", {"queue"}, run_queue},
      {"memory", {"dram"}, run_memory},
  };
}

}  // namespace disk
