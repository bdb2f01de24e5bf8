// A writer that does all that a writer can, in numbered steps, and a reader that can tell from the numbers what it must
// see. They may be in different processes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <random>

#include "pmtree/pmtree.hpp"
#include "storage/samples.hpp"

namespace pmtree::testing {

struct Mode {
  const char* name;
  Durability durability;
  bool buffered;

  [[nodiscard]] Options options() const {
    return {.durability = durability, .emulate_pmem = true, .write_buffer = buffered, .write_buffer_bytes = kMiB / 4};
  }
};

inline constexpr auto kModes = std::to_array<Mode>({
    {"adr", Durability::adr, false},
    {"eadr", Durability::eadr, false},
    {"process", Durability::process, false},
    {"buffered_adr", Durability::adr, true},
    {"sync", Durability::sync, true},
    {"unbuffered_sync", Durability::sync, false},
    {"deferred", Durability::deferred, true},
});

/// In memory that a child of `fork` shares.
class Progress {
 public:
  Progress();

  /// Every step up to this one has returned, and none after the next has begun.
  [[nodiscard]] std::atomic<std::uint64_t>& returned() const { return *returned_; }

 private:
  std::shared_ptr<std::atomic<std::uint64_t>> returned_;
};

class Writer {
 public:
  /// Creates the store if need be. Unless it is `busy`, its steps all go through the write buffer.
  Writer(const std::filesystem::path& dir, const Mode& mode, const Progress& progress, bool busy = true,
         detail::Probe* probe = nullptr);

  void step();
  [[nodiscard]] Store& store() { return store_; }

 private:
  void disturb(std::uint64_t step);

  const Progress& progress_;
  bool busy_;
  Store store_;
  Strings strings_;
  Words words_;
  RTree<2> plane_;
};

/// Any thread may call it. Each call throws `std::runtime_error` if what it sees is wrong.
class Reader {
 public:
  Reader(const std::filesystem::path& dir, const Progress& progress);

  /// One of all kinds of read.
  void read(std::mt19937_64& random);
  /// For a copy that must be of one instant, at which at least `least` steps had returned.
  void require_one_instant(std::uint64_t least) const;
  [[nodiscard]] Store& store() { return store_; }

 private:
  void get(std::uint64_t slot) const;
  void scan(std::uint64_t slot, bool backward) const;
  void query(std::uint64_t id) const;
  void read_scratch();
  void require_recent(std::uint64_t slot, std::uint64_t step, std::uint64_t returned_before) const;

  const Progress& progress_;
  Store store_;
  Strings strings_;
  Words words_;
  RTree<2> plane_;
};

}  // namespace pmtree::testing
