#include "engines/pmtree.hpp"

#include "engine.hpp"

namespace disk {
namespace {

class Pmtree final : public Store {
 public:
  explicit Pmtree(const std::filesystem::path& dir) : index_(open_index(dir)), cursor_(index_.cursor()) {}

  void put(std::string_view key, std::string_view value) override { index_.put(key, value); }

  void put_batch(Keys keys, const Values& values, Order /*order*/) override {
    batch_.clear();
    for (const Key& key : keys) batch_.put(key.view(), values.of(key.view()));
    index_.apply(batch_);
  }

  std::optional<std::string> get(std::string_view key) override { return index_.get(key); }

  void scan(std::string_view from, std::size_t steps, Checker& checker) override {
    for (cursor_.seek(from); cursor_.valid(); cursor_.next()) {
      checker.see(cursor_.key(), cursor_.value());
      if (steps-- == 0) break;
    }
  }

  void sync_and_close() override { index_.close(); }

 private:
  Index index_;
  Index::Cursor cursor_;
  Index::Batch batch_;
};

}  // namespace

Engine pmtree_engine() {
  return {.name = "pmtree", .open = [](const std::filesystem::path& dir, const Expectation&) -> std::unique_ptr<Store> {
            return std::make_unique<Pmtree>(dir);
          }};
}

}  // namespace disk
