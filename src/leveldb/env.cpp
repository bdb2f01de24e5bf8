// The default environment, and the one in memory.
#include "env.hpp"

#include <leveldb/helpers/memenv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "files.hpp"
#include "folder.hpp"
#include "status.hpp"

namespace pmtree::ldb {
namespace {

namespace fs = std::filesystem;
using leveldb::Status;

class SystemEnv : public leveldb::Env {
 public:
  [[nodiscard]] virtual fs::path resolve(const std::string& name) const { return name; }

  Status NewSequentialFile(const std::string& fname, leveldb::SequentialFile** result) override {
    return make(result, new_sequential_file, fname);
  }
  Status NewRandomAccessFile(const std::string& fname, leveldb::RandomAccessFile** result) override {
    return make(result, new_random_access_file, fname);
  }
  Status NewWritableFile(const std::string& fname, leveldb::WritableFile** result) override {
    return make(result, new_writable_file, fname, false);
  }
  Status NewAppendableFile(const std::string& fname, leveldb::WritableFile** result) override {
    return make(result, new_writable_file, fname, true);
  }
  Status NewLogger(const std::string& fname, leveldb::Logger** result) override {
    return make(result, new_logger, fname);
  }
  Status LockFile(const std::string& fname, leveldb::FileLock** lock) override {
    return make(lock, new_file_lock, fname);
  }
  Status UnlockFile(leveldb::FileLock* lock) override {
    delete lock;
    return {};
  }

  bool FileExists(const std::string& fname) override {
    return call(fname, [](const char* path) { return access(path, F_OK); }).ok();
  }
  Status RemoveFile(const std::string& fname) override { return call(fname, unlink); }
  Status RemoveDir(const std::string& dirname) override { return call(dirname, rmdir); }
  Status CreateDir(const std::string& dirname) override {
    return call(dirname, [](const char* path) { return mkdir(path, 0777); });
  }
  Status RenameFile(const std::string& src, const std::string& target) override {
    return call(src, [&](const char* path) { return std::rename(path, resolve(target).c_str()); });
  }
  Status GetFileSize(const std::string& fname, std::uint64_t* file_size) override {
    struct stat about = {};
    Status status = call(fname, [&](const char* path) { return stat(path, &about); });
    *file_size = static_cast<std::uint64_t>(about.st_size);
    return status;
  }
  Status GetChildren(const std::string& dir, std::vector<std::string>* result) override {
    result->clear();
    return call(dir, [&](const char* path) {
      if (access(path, F_OK) != 0) return -1;
      for (const fs::directory_entry& entry : fs::directory_iterator(path)) result->push_back(entry.path().filename());
      return 0;
    });
  }
  Status GetTestDirectory(std::string* path) override {
    return guarded([&] {
      *path = fs::temp_directory_path() / ("leveldbtest-" + std::to_string(geteuid()));
      fs::create_directory(resolve(*path));
    });
  }

  void Schedule(void (*function)(void*), void* arg) override { StartThread(function, arg); }
  void StartThread(void (*function)(void*), void* arg) override { std::thread(function, arg).detach(); }
  std::uint64_t NowMicros() override {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return static_cast<std::uint64_t>(now / std::chrono::microseconds(1));
  }
  void SleepForMicroseconds(int micros) override { std::this_thread::sleep_for(std::chrono::microseconds(micros)); }

 private:
  template <class T, class F, class... More>
  Status make(T** result, F&& factory, const std::string& name, More... more) const {
    *result = nullptr;
    return guarded([&] { *result = factory(resolve(name), more...); });
  }

  /// `system_call` takes the path, and returns 0 or sets `errno`.
  template <class F>
  Status call(const std::string& name, F&& system_call) const {
    return guarded([&] {
      const fs::path path = resolve(name);
      if (system_call(path.c_str()) != 0) fail_system(path);
    });
  }
};

/// `dynamic_cast` cannot tell these from a host's own, which may be compiled without type information.
struct MemoryEnvs {
  std::mutex mutex;
  std::set<const leveldb::Env*> alive;
};

MemoryEnvs& memory_envs() {
  static auto* const envs = new MemoryEnvs;  // Never destroyed: a host's own statics may use it last.
  return *envs;
}

/// A store needs files that it can map, so this keeps its own in a private folder on tmpfs.
class MemoryEnv final : public SystemEnv {
 public:
  explicit MemoryEnv(leveldb::Env* base) : base_(base) {
    if (mkdtemp(root_.data()) == nullptr) root_.clear();
    const std::lock_guard lock(memory_envs().mutex);
    memory_envs().alive.insert(this);
  }
  MemoryEnv(const MemoryEnv&) = delete;
  MemoryEnv& operator=(const MemoryEnv&) = delete;
  ~MemoryEnv() override {
    std::error_code ignored;
    if (!root_.empty() && getpid() == owner_) fs::remove_all(root_, ignored);
    const std::lock_guard lock(memory_envs().mutex);
    memory_envs().alive.erase(this);
  }

  /// LevelDB's own has no folders, so none may be missing here.
  [[nodiscard]] fs::path resolve(const std::string& name) const override {
    if (root_.empty()) throw Error(Errc::io, "an environment in memory needs to make a folder in /dev/shm");
    fs::path path = root_ / ("/" / fs::path(name)).lexically_normal().relative_path();
    fs::create_directories(path.parent_path());
    return path;
  }

  void Schedule(void (*function)(void*), void* arg) override { base_->Schedule(function, arg); }
  void StartThread(void (*function)(void*), void* arg) override { base_->StartThread(function, arg); }
  std::uint64_t NowMicros() override { return base_->NowMicros(); }
  void SleepForMicroseconds(int micros) override { base_->SleepForMicroseconds(micros); }

 private:
  leveldb::Env* base_;
  std::string root_ = "/dev/shm/pmtree-memenv-XXXXXX";
  pid_t owner_ = getpid();  // A child of `fork` must leave its parent's files.
};

}  // namespace

fs::path path_in(const leveldb::Env* env, const std::string& name) {
  if (env != leveldb::Env::Default()) {
    const std::lock_guard lock(memory_envs().mutex);
    if (!memory_envs().alive.contains(env)) {
      throw Error(Errc::unsupported, "pmtree maps its files, and cannot go through another Env; use Env::Default()");
    }
  }
  return static_cast<const SystemEnv*>(env)->resolve(name);
}

}  // namespace pmtree::ldb

namespace leveldb {

Env::Env() = default;
Env::~Env() = default;
EnvWrapper::~EnvWrapper() = default;

Env* Env::Default() {
  static Env* const env = new pmtree::ldb::SystemEnv;  // Never destroyed, as above.
  return env;
}

Env* NewMemEnv(Env* base_env) { return new pmtree::ldb::MemoryEnv(base_env); }

// The defaults that <leveldb/env.h> describes. A subclass overrides one of each pair.
Status Env::NewAppendableFile(const std::string& fname, WritableFile** result) {
  *result = nullptr;
  return Status::NotSupported("this Env cannot append", fname);
}
Status Env::RemoveFile(const std::string& fname) { return DeleteFile(fname); }
Status Env::DeleteFile(const std::string& fname) { return RemoveFile(fname); }
Status Env::RemoveDir(const std::string& dirname) { return DeleteDir(dirname); }
Status Env::DeleteDir(const std::string& dirname) { return RemoveDir(dirname); }

}  // namespace leveldb
