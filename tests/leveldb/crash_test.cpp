// Power losses and kills at each step of making, destroying, repairing and converting a database's folder.
// `DB::Open`, `DestroyDB` and `RepairDB` are calls of `DatabaseFolder`. The `leveldb` here is the real one.
#include <gtest/gtest.h>
#include <leveldb/db.h>

#include <algorithm>
#include <optional>
#include <set>

#include "convert.hpp"
#include "folder.hpp"
#include "recorder.hpp"
#include "support/crash_simulator.hpp"
#include "support/errors.hpp"

namespace pmtree::testing {
namespace {

namespace fs = std::filesystem;
using ldb::DatabaseFolder;
using ldb::Records;
using Model = std::map<std::string, std::string>;

/// A second conversion starts afresh, so its images mostly differ in what the first has left of its copy.
constexpr double kConversionShare = 0.02;

class LevelDbCrash : public ::testing::Test {
 protected:
  struct Job {
    /// Returns false if it found that an earlier run had left nothing to do.
    std::function<bool()> run;
    /// Throws if the folder is wrong. `done` is whether `run` has returned true.
    std::function<void(bool done)> verify;
    /// How many of the images are verified that a power loss leaves in the middle of a run that follows a kill.
    double later_share = 1;
  };

  LevelDbCrash() {
    for (unsigned number = 1000; number < 1100; ++number) {
      model_[std::to_string(number)] = "<" + std::to_string(number) + std::string(100, 'v');
    }
  }

  /// As a program does that has not yet closed its database.
  void write_synced(const fs::path& dir, const Model& records) {
    host_ = DatabaseFolder(dir, true).open(true);
    for (const auto& [key, value] : records) host_->put(key, value);
    host_->sync();
  }

  void make_database() {
    write_synced(dir_, model_);
    host_.reset();
  }

  /// Nothing, if the replacement says that there is no database.
  static std::optional<Model> read_ours(const fs::path& dir) {
    std::optional<Records> records;
    if (const std::optional<Error> error = error_of([&] { records = DatabaseFolder(dir, false).open(false); })) {
      require(error->code() == Errc::not_found, error->what());
      return std::nullopt;
    }
    require_sound(records->check());
    Model found;
    for (const auto& [key, value] : records->all()) found.emplace(key, value);
    return found;
  }

  static leveldb::Status open_real(const fs::path& dir, bool create, std::unique_ptr<leveldb::DB>& db) {
    leveldb::Options options;
    options.create_if_missing = create;
    options.paranoid_checks = true;
    leveldb::DB* opened = nullptr;
    leveldb::Status status = leveldb::DB::Open(options, dir, &opened);
    db.reset(opened);
    return status;
  }

  static Model read_real(const fs::path& dir) {
    std::unique_ptr<leveldb::DB> db;
    const leveldb::Status status = open_real(dir, false, db);
    require(status.ok(), status.ToString());
    const std::unique_ptr<leveldb::Iterator> entry(db->NewIterator({}));
    Model found;
    for (entry->SeekToFirst(); entry->Valid(); entry->Next())
      found[entry->key().ToString()] = entry->value().ToString();
    require(entry->status().ok(), entry->status().ToString());
    return found;
  }

  /// The real library must not take a store for a missing database, nor for a corrupt one, which hosts destroy.
  static void require_guarded(const fs::path& dir) {
    if (!fs::exists(dir / "pmtree")) return;
    std::unique_ptr<leveldb::DB> db;
    const leveldb::Status status = open_real(dir, true, db);
    require(status.IsIOError() && status.ToString().find("pmtree-leveldb export") != std::string::npos,
            "the real LevelDB says " + status.ToString());
  }

  /// Crashes the job, starting from what is in the temporary folder. A program uses `used` afterwards.
  void crash(const Job& job, const fs::path& used) {
    const std::vector<Step> steps = lose_power_during(job, Disk(root_), false);
    for (const Step& step : steps) {
      // The next run sees names that a power loss can still take back.
      if (!step.disk.has_unsynced_names() || HasFailure()) continue;
      SCOPED_TRACE("after a kill at step " + std::to_string(&step - steps.data()) + ", " + step.call);
      lose_power_during(job, step.disk, true);
      lose_power_after_a_write(step.disk, used);
    }
    EXPECT_TRUE(HasFailure() || verified_.size() > 20) << "too few images";
  }

  const Folder folder_;
  const fs::path root_ = folder_.path();
  const fs::path dir_ = root_ / "db";
  Model model_;
  std::optional<Records> host_;

 private:
  std::vector<Step> lose_power_during(const Job& job, const Disk& start, bool is_second_run) {
    bool ran = false;
    std::vector<Step> steps = record(start, [&] { ran = job.run(); });
    host_.reset();
    for (const Step& step : steps) {
      const bool done = ran && &step == &steps.back();
      if (is_second_run && !done && !step.disk.has_unsynced_names()) continue;
      SCOPED_TRACE("a power loss at step " + std::to_string(&step - steps.data()) + ", " + step.call);
      for_each_image(step.disk, done, is_second_run && !done ? job.later_share : 1, [&](const Files& image) {
        job.verify(done);
        if (is_second_run) return;
        lay_out(image, root_);  // Verifying may have tidied it.
        job.run();
        host_.reset();
        job.verify(true);
      });
    }
    return steps;
  }

  void lose_power_after_a_write(const Disk& start, const fs::path& dir) {
    const std::vector<Step> steps = record(start, [&] { write_synced(dir, {{"later", "write"}}); });
    host_.reset();
    SCOPED_TRACE("a power loss after a program's synced write");
    for_each_image(steps.back().disk, true, 1, [&](const Files&) {
      require_guarded(dir);
      require(DatabaseFolder(dir, false).open(false).get("later") == "write", "the write is lost");
    });
  }

  /// Lays out each image that is new, and stops at the first that is wrong.
  void for_each_image(const Disk& disk, bool done, double share, const std::function<void(const Files&)>& verify) {
    for (const Files& image : disk.after_power_loss(random_)) {
      if (HasFailure() || !chance(random_, share) || !verified_.emplace(digest_of(image), done).second) continue;
      lay_out(image, root_);
      try {
        verify(image);
      } catch (const std::exception& error) {
        std::string names;
        for (const auto& [name, content] : image) names.append("\n  ").append(name);
        ADD_FAILURE() << error.what() << "\nin an image with" << names;
      }
    }
  }

  Random random_{1};
  std::set<std::pair<std::uint64_t, bool>> verified_;
};

TEST_F(LevelDbCrash, CreationKeepsTheFirstSyncedWrite) {
  const Model first = {{"first", "write"}};
  const auto run = [&] {
    write_synced(dir_, first);
    return true;
  };
  const auto verify = [&](bool done) {
    require_guarded(dir_);
    const Model found = read_ours(dir_).value_or(Model());
    require(found == first || (!done && found.empty()), "the write is lost");
  };
  crash({run, verify}, dir_);
}

TEST_F(LevelDbCrash, DestroyLeavesAllOrNothing) {
  make_database();
  const auto run = [&] {
    if (!fs::exists(dir_)) return false;
    DatabaseFolder(dir_, false).destroy();
    return true;
  };
  const auto verify = [&](bool done) {
    require(!done || !fs::exists(dir_) || fs::is_empty(dir_), "files are left");
    require_guarded(dir_);
    require(read_ours(dir_).value_or(model_) == model_, "part of the database is taken for the whole");
  };
  crash({run, verify}, dir_);
}

TEST_F(LevelDbCrash, RepairLeavesTheDamagedStoreOrItsWholeCopy) {
  make_database();
  const fs::path pool = dir_ / "pmtree/pool-0000";
  overwrite(pool, read_file(pool).find("<1050"), "#");
  const auto is_the_original = [damaged = digest_of(Disk(pool.parent_path()).cached())](const fs::path& store) {
    return digest_of(Disk(store).cached()) == damaged;
  };
  const auto run = [&] {
    static_cast<void>(DatabaseFolder(dir_, false).repair());
    return true;
  };
  Disk start(root_);
  run();
  const Model salvaged = read_ours(dir_).value();
  ASSERT_GT(salvaged.size(), model_.size() / 4);
  start.restore();

  const auto verify = [&](bool done) {
    require_guarded(dir_);
    if (is_the_original(dir_ / "pmtree")) return require(!done, "the store is still damaged");
    require(read_ours(dir_) == salvaged, "the copy lacks records");
    require(fs::exists(dir_ / "lost") && std::ranges::any_of(fs::directory_iterator(dir_ / "lost"), is_the_original),
            "the old files are not kept");
  };
  crash({run, verify}, dir_);
}

TEST_F(LevelDbCrash, ImportKeepsTheOldAndLeavesAWholeCopyOrNone) {
  std::unique_ptr<leveldb::DB> db;
  ASSERT_TRUE(open_real(dir_, true, db).ok());
  for (const auto& [key, value] : model_) ASSERT_TRUE(db->Put({}, key, value).ok());
  db.reset();  // The records are in its log, which the import replays.
  const fs::path copy = root_ / "copy";
  const auto run = [&] { return !fs::exists(copy) && ldb::import_database(dir_, copy) == model_.size(); };
  const auto verify = [&](bool done) {
    require(read_real(dir_) == model_, "the old database has lost records");
    if (!fs::exists(copy)) return require(!done, "the copy is missing");
    require_guarded(copy);
    require(read_ours(copy) == model_, "the copy lacks records");
  };
  crash({run, verify, kConversionShare}, copy);
}

TEST_F(LevelDbCrash, ExportKeepsTheOldAndLeavesAWholeCopyOrNone) {
  make_database();
  const fs::path copy = root_ / "copy";
  const auto run = [&] { return !fs::exists(copy) && ldb::export_database(dir_, copy) == model_.size(); };
  const auto verify = [&](bool done) {
    require_guarded(dir_);
    require(read_ours(dir_) == model_, "the old database has lost records");
    if (!fs::exists(copy)) return require(!done, "the copy is missing");
    require(read_real(copy) == model_, "the copy lacks records");
  };
  crash({run, verify, kConversionShare}, dir_);
}

}  // namespace
}  // namespace pmtree::testing
