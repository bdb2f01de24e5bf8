#include <cstdlib>
#include <pmtree/error.hpp>
#include <pmtree/index.hpp>

#include "engines/checked_store.hpp"
#include "engines/engines.hpp"

namespace ycsb {
namespace {

bool needs_pmem(pmtree::Durability durability) {
  return durability == pmtree::Durability::adr || durability == pmtree::Durability::eadr;
}

template <class Key, class Value>
class Pmtree {
  using Index = pmtree::Index<Owned<Key>, Owned<Value>>;

 public:
  Pmtree(const StoreConfig& config, const Plan& /*plan*/)
      : index_(Index::open(config.dir, {.durability = config.durability,
                                        .emulate_pmem = needs_pmem(config.durability),
                                        .write_buffer = config.write_buffer})) {}

  std::uint64_t used_bytes() { return index_.stats().used_bytes; }

  void sync_and_close() {
    index_.sync();
    index_.close();
  }

  class Session {
   public:
    Session(Pmtree& engine, Sharing /*sharing*/) : index_(engine.index_) {}

    template <class See>
    void get(Key key, const See& see) {
      index_.read(key, see);
    }

    template <class See>
    void get_many(std::span<const Key> keys, const See& see) {
      if (results_.size() < keys.size()) results_.resize(keys.size());
      index_.get_many(keys, std::span(results_.data(), keys.size()));
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (results_[i]) see(i, *results_[i]);
      }
    }

    bool insert(Key key, Value value) { return index_.insert(key, value); }
    void put(Key key, Value value) { index_.put(key, value); }

    template <class Visit>
    void scan(Key from, std::size_t limit, const Visit& visit) {
      index_.scan(from, limit, visit);
    }

   private:
    Index& index_;
    std::vector<std::optional<Owned<Value>>> results_;
  };

 private:
  Index index_;
};

}  // namespace

Engine pmtree_engine(const StoreConfig& config) {
  const bool buffered = config.write_buffer.value_or(syncs_files(config.durability));
  return {.name = "pmtree",
          .setup = std::string(to_string(config.durability)) + ", write buffer " + (buffered ? "on" : "off"),
          .open = open_checked<Pmtree>};
}

Medium probe_medium(const std::filesystem::path& new_dir, pmtree::Durability requested) {
  const char* force = std::getenv("PMEM_IS_PMEM_FORCE");
  const bool forced = force != nullptr && std::string_view(force) == "1";
  try {
    const auto granted =
        pmtree::Index<std::uint64_t, std::uint64_t>::open(new_dir, {.durability = requested}).durability();
    return {granted, forced && needs_pmem(granted)};
  } catch (const pmtree::Error& error) {
    if (error.code() != pmtree::Errc::unsupported || !needs_pmem(requested)) throw;
    return {requested, true};
  }
}

}  // namespace ycsb
