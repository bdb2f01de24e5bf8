// Fails each allocation and each file operation of a scenario in turn. Every trial starts from the files as they were
// before its stage, so a fault that the library absorbs hides no later one. DRAM faults are sampled where a pool must
// be formatted each time, unless PMTREE_EVERY_FAULT is set.
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <vector>

#include "pmtree/detail/platform/at_exit.hpp"
#include "storage/counted_new.hpp"
#include "storage/expectations.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using detail::FileOp;

enum class Resource { blocks, dram, files };

class Faults final : public detail::Probe {
 public:
  /// The request with this number fails, and with `lasting` all that follow it.
  Faults(Resource resource, std::size_t number, bool lasting)
      : resource_(resource), number_(number), lasting_(lasting) {}

  [[nodiscard]] bool struck() const noexcept { return requests_ > number_; }
  /// Whether a sync has failed on a file of the store that holds data.
  [[nodiscard]] bool lost_a_sync() const noexcept { return lost_a_sync_; }

  /// Only requests made inside `work` count.
  template <class F>
  void during(const F& work) {
    active = this;
    new_shall_fail = []() noexcept { return active->strikes(Resource::dram); };
    const detail::AtExit disarm([] {
      new_shall_fail = nullptr;
      active = nullptr;
    });
    work();
  }

  bool allocating(std::size_t /*bytes*/) override { return !strikes(Resource::blocks); }

  int file_operation(FileOp operation, const fs::path& file) override {
    if (!strikes(Resource::files)) return 0;
    const bool holds_data = file.parent_path().filename() == "store" && file.extension() != ".new";
    lost_a_sync_ = lost_a_sync_ || (operation == FileOp::sync && holds_data);
    return operation == FileOp::allocate ? ENOSPC : operation == FileOp::map ? ENOMEM : EIO;
  }

 private:
  bool strikes(Resource resource) noexcept {
    if (active != this || resource != resource_) return false;
    return lasting_ ? requests_++ >= number_ : requests_++ == number_;
  }

  static inline Faults* active = nullptr;
  Resource resource_;
  std::size_t number_;
  bool lasting_;
  std::size_t requests_ = 0;
  bool lost_a_sync_ = false;
};

/// Calls on a store under faults, and what the store must hold after them.
template <class Store>
class Trial {
 public:
  using Model = ModelOf<Store>;
  using Change = std::function<void(Model&)>;

  Trial(const fs::path& folder, Options options, Model model, Faults& faults)
      : dir_(folder / "store"),
        copy_(folder / "copy"),
        options_(std::move(options)),
        model_(std::move(model)),
        faults_(faults) {}

  void open_unharmed() { index_ = open_small<Store>(dir_, options_, environment_); }
  void open() {
    faults_.during([&] { open_unharmed(); });
  }
  void close() {
    faults_.during([&] { index_->close(); });
  }

  void put(std::uint64_t number, std::size_t bytes = 20) {
    const auto key = key_for<Store>(number);
    const auto value = value_for<Store>(number + 1, bytes);
    write([&] { index_->put(key, value); }, [=](Model& model) { model[key] = value; });
  }
  void erase(std::uint64_t number) {
    const auto key = key_for<Store>(number);
    write([&] { index_->erase(key); }, [=](Model& model) { model.erase(key); });
  }
  void erase_range(std::uint64_t first, std::uint64_t end) {
    const auto from = key_for<Store>(first);
    const auto to = key_for<Store>(end);
    write([&] { index_->erase_range(from, to); },
          [=](Model& model) { model.erase(model.lower_bound(from), model.lower_bound(to)); });
  }

  /// Puts every `stride`th key below `end`, as a batch or as a bulk load.
  void put_many(std::uint64_t stride, std::uint64_t end, bool as_batch) {
    Model pairs;
    for (std::uint64_t number = 0; number < end; number += stride) {
      pairs[key_for<Store>(number)] = value_for<Store>(number + stride, number % 500 == 0 ? 300 : 20);
    }
    const auto apply = [&] {
      typename Store::Batch batch;
      for (const auto& [key, value] : pairs) batch.put(key, value);
      index_->apply(batch);
    };
    write([&] { as_batch ? apply() : index_->bulk_load(pairs); },
          [=](Model& model) {
            for (const auto& [key, value] : pairs) model[key] = value;
          });
  }

  void read() {
    const auto first = key_for<Store>(0);
    const auto last = key_for<Store>(9999);
    faults_.during([&] {
      EXPECT_TRUE(index_->get(first));
      EXPECT_EQ(index_->scan(first, SIZE_MAX, [](auto, auto) {}), model_.size());
      auto cursor = index_->cursor();
      for (cursor.seek_for_prev(last); cursor.valid();) cursor.prev();
      EXPECT_EQ(index_->stats().entries, model_.size());
      EXPECT_TRUE(index_->check().ok());
      index_->sync();
    });
  }

  void backup() {
    const std::optional<Error> error = error_of([&] { faults_.during([&] { index_->backup(copy_); }); });
    if (!error || fs::exists(copy_)) {
      EXPECT_TRUE(is_whole(open_small<Store>(copy_, {.create_if_missing = false}), model_));
    }
    fs::remove_all(copy_);
    EXPECT_FALSE(fs::exists(copy_.string() + ".partial-0"));
    if (error) throw Error(*error);
  }

  /// Returns what the store holds in the end.
  Model verify() {
    const bool is_open = index_ && index_->is_open();
    if (is_open && faults_.lost_a_sync()) {
      EXPECT_TRUE(fails(Errc::io, "reopened", [&] { index_->put(key_for<Store>(1), value_for<Store>(1)); }));
    } else if (is_open) {
      EXPECT_TRUE(is_whole(*index_, model_));
      fill(*index_, model_, 9999, 10000);
      index_->erase(key_for<Store>(9999));
      model_.erase(key_for<Store>(9999));
    }
    index_.reset();
    open_unharmed();
    if (failed_write_ && faults_.lost_a_sync() && contents(*index_) != model_) failed_write_(model_);
    EXPECT_TRUE(is_whole(*index_, model_));
    index_.reset();
    return std::move(model_);
  }

 private:
  template <class F>
  void write(const F& call, Change change) {
    failed_write_ = std::move(change);
    faults_.during(call);
    std::exchange(failed_write_, nullptr)(model_);
  }

  fs::path dir_;
  fs::path copy_;
  Options options_;
  Model model_;
  Faults& faults_;
  detail::Environment environment_ =
      options_.durability == Durability::sync || options_.durability == Durability::deferred
          ? sparse_environment(&faults_)
          : small_environment(&faults_);
  std::optional<Store> index_;
  Change failed_write_;
};

template <class Store>
class Scenario {
 public:
  using Stage = std::function<void(Trial<Store>&)>;

  Scenario(Resource resource, bool lasting, Options options)
      : resource_(resource), lasting_(lasting), options_(std::move(options)) {}

  void run() {
    // The stages that format pools are slow, and the same for both layouts.
    constexpr bool kAll = std::is_same_v<Store, Strings>;
    if (kAll) sweep("creation", &Trial<Store>::open);
    sweep_open("bulk load", [](auto& trial) { trial.put_many(10, 3000, false); });
    sweep_open("splits", [](auto& trial) {
      for (std::uint64_t number = 1000; number < 1150; ++number) trial.put(number);
    });
    sweep_open("batch", [](auto& trial) { trial.put_many(7, 3000, true); });
    sweep_open("overflow", [](auto& trial) {
      for (const std::size_t bytes : {300'000U, 1000U, 10U, 300U}) trial.put(5, bytes);
      trial.erase(5);
    });
    sweep_open("reads", &Trial<Store>::read);
    sweep_open("merges", [](auto& trial) {
      for (std::uint64_t number = 900; number < 1300; ++number) trial.erase(number);
    });
    sweep_open("range", [](auto& trial) { trial.erase_range(400, 2500); });
    sweep_open("close", [](auto& trial) {
      trial.put_many(30, 3000, true);
      trial.close();
    });
    kill_with_logs_pending();
    sweep("recovery", &Trial<Store>::open);
    if (kAll) sweep_open("backup", &Trial<Store>::backup);
    if (kAll) sweep_open("growth", [](auto& trial) { trial.put(6, 3 * kMiB); });
    std::cout << trials_ << " faults, of which " << errors_ << " were reported\n";
    EXPECT_GT(errors_, 5U);
  }

 private:
  void sweep_open(const std::string& name, const Stage& stage) {
    sweep(name, [&](Trial<Store>& trial) {
      trial.open_unharmed();
      stage(trial);
    });
  }

  void sweep(const std::string& name, const Stage& stage) {
    const Files before = folder_.read();
    const bool formats = name == "creation" || name == "backup" || name == "growth";
    const bool sampled = resource_ == Resource::dram && std::getenv("PMTREE_EVERY_FAULT") == nullptr;
    const std::size_t stride = sampled ? (formats ? 7 : 1) * (PMTREE_ASAN ? 5 : 1) : 1;
    for (std::size_t number = 0; !::testing::Test::HasFailure(); number += stride, ++trials_) {
      SCOPED_TRACE(name + ", fault " + std::to_string(number));
      folder_.restore(before);
      Faults faults(resource_, number, lasting_);
      Trial<Store> trial(folder_.path(), options_, model_, faults);
      judge(faults, [&] { stage(trial); });
      ModelOf<Store> after = trial.verify();
      if (faults.struck()) continue;
      model_ = std::move(after);
      return;
    }
  }

  void judge(const Faults& faults, const std::function<void()>& stage) {
    try {
      stage();
      return;
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == Errc::no_space || (error.code() == Errc::io && resource_ == Resource::files))
          << error.what();
      EXPECT_EQ(std::string_view(error.what()).find("pmtree: "), 0U);
    } catch (const std::bad_alloc&) {
      EXPECT_TRUE(lasting_) << "only where there is no memory even for a message";
    }
    EXPECT_TRUE(faults.struck());
    ++errors_;
  }

  void kill_with_logs_pending() {
    detail::Environment lagging = small_environment();
    lagging.help_updater = false;
    Store index = open_small<Store>(folder_.path() / "store", options_, lagging);
    fill(index, model_, 3000, 3300);
    const Files killed = folder_.read();
    index.close();
    folder_.restore(killed);
  }

  Resource resource_;
  bool lasting_;
  Options options_;
  Folder folder_;
  ModelOf<Store> model_;
  std::size_t trials_ = 0;
  std::size_t errors_ = 0;
};

void run_both_layouts(Resource resource, bool lasting, const Options& options = {.durability = Durability::process}) {
  Scenario<Words>(resource, lasting, options).run();
  Scenario<Strings>(resource, lasting, options).run();
}

TEST(Faults, TheHeapRunsOutAtEachBlock) { run_both_layouts(Resource::blocks, true); }

TEST(Faults, EachDramAllocationFails) { run_both_layouts(Resource::dram, false); }

TEST(Faults, DramRunsOutAtEachAllocation) { Scenario<Words>(Resource::dram, true, {}).run(); }

TEST(Faults, EachFileOperationFailsInProcessMode) {
  Scenario<Strings>(Resource::files, false, {.durability = Durability::process}).run();
}

TEST(Faults, EachFileOperationFailsInSyncMode) {
  Scenario<Strings>(Resource::files, false, {.durability = Durability::sync, .write_buffer = false}).run();
}

TEST(Faults, EachFileOperationFailsUnderTheWriteBuffer) {
  Scenario<Words>(Resource::files, false, {.durability = Durability::deferred, .write_buffer_bytes = kMiB}).run();
}

TEST(Faults, EachDramAllocationFailsUnderTheWriteBuffer) {
  Scenario<Words>(Resource::dram, false, {.durability = Durability::sync, .write_buffer_bytes = kMiB}).run();
}

}  // namespace
}  // namespace pmtree::testing
