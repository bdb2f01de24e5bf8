#include "files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <utility>

#include "folder.hpp"
#include "status.hpp"

namespace pmtree::ldb {
namespace {

using leveldb::Slice;
using leveldb::Status;
using Path = std::filesystem::path;

class Stream {
 public:
  Stream(Path name, const char* mode) : name_(std::move(name)), file_(std::fopen(name_.c_str(), mode)) {
    if (!file_) fail_system(name_);
  }

  /// `call` takes the FILE and returns whether it succeeded. If not, it has set `errno`.
  template <class F>
  [[nodiscard]] Status attempt(F&& call) const {
    return guarded([&] {
      if (!file_) errno = EBADF;
      if (!file_ || !call(file_.get())) fail_system(name_);
    });
  }

  [[nodiscard]] Status close() {
    return attempt([&](std::FILE*) { return std::fclose(file_.release()) == 0; });
  }

 private:
  struct Closer {
    void operator()(std::FILE* file) const noexcept { std::fclose(file); }
  };

  Path name_;
  std::unique_ptr<std::FILE, Closer> file_;
};

class Sequential final : public leveldb::SequentialFile {
 public:
  explicit Sequential(const Path& name) : stream_(name, "re") {}

  Status Read(std::size_t n, Slice* result, char* scratch) override {
    return stream_.attempt([&](std::FILE* file) {
      std::clearerr(file);  // The file may have grown since a read met its end.
      *result = {scratch, std::fread(scratch, 1, n, file)};
      return std::ferror(file) == 0;
    });
  }
  Status Skip(std::uint64_t n) override {
    return stream_.attempt([&](std::FILE* file) { return fseeko(file, static_cast<off_t>(n), SEEK_CUR) == 0; });
  }

 private:
  Stream stream_;
};

class RandomAccess final : public leveldb::RandomAccessFile {
 public:
  explicit RandomAccess(const Path& name) : stream_(name, "re") {}

  Status Read(std::uint64_t offset, std::size_t n, Slice* result, char* scratch) const override {
    return stream_.attempt([&](std::FILE* file) {
      const ssize_t bytes = pread(fileno(file), scratch, n, static_cast<off_t>(offset));
      *result = {scratch, bytes > 0 ? static_cast<std::size_t>(bytes) : 0};
      return bytes >= 0;
    });
  }

 private:
  Stream stream_;
};

class Writable final : public leveldb::WritableFile {
 public:
  Writable(const Path& name, bool append) : stream_(name, append ? "ae" : "we") {}

  Status Append(const Slice& data) override {
    return stream_.attempt(
        [&](std::FILE* file) { return std::fwrite(data.data(), 1, data.size(), file) == data.size(); });
  }
  Status Flush() override {
    return stream_.attempt([](std::FILE* file) { return std::fflush(file) == 0; });
  }
  Status Sync() override {
    return stream_.attempt([](std::FILE* file) { return std::fflush(file) == 0 && fdatasync(fileno(file)) == 0; });
  }
  Status Close() override { return stream_.close(); }

 private:
  Stream stream_;
};

class LineLogger final : public leveldb::Logger {
 public:
  explicit LineLogger(const Path& name) : stream_(name, "we") {}

  void Logv(const char* format, std::va_list ap) override {
    static_cast<void>(stream_.attempt([&](std::FILE* file) {
      flockfile(file);
      const bool written = std::vfprintf(file, format, ap) >= 0 && std::fputc('\n', file) != EOF;
      funlockfile(file);
      return written && std::fflush(file) == 0;
    }));
  }

 private:
  Stream stream_;
};

/// A lock of the open file excludes this process's other threads too, and the real LevelDB's lock in any process.
class Lock final : public leveldb::FileLock {
 public:
  explicit Lock(const Path& name) : stream_(name, "ae") {
    if (const Status status = set(F_WRLCK); !status.ok()) throw Error(Errc::locked, "lock " + status.ToString());
  }
  ~Lock() override { static_cast<void>(set(F_UNLCK)); }

 private:
  [[nodiscard]] Status set(short type) const {
    struct flock whole = {};
    whole.l_type = type;
    return stream_.attempt([&](std::FILE* file) { return fcntl(fileno(file), F_OFD_SETLK, &whole) == 0; });
  }

  Stream stream_;
};

}  // namespace

leveldb::SequentialFile* new_sequential_file(const Path& path) { return new Sequential(path); }
leveldb::RandomAccessFile* new_random_access_file(const Path& path) { return new RandomAccess(path); }
leveldb::WritableFile* new_writable_file(const Path& path, bool append) { return new Writable(path, append); }
leveldb::Logger* new_logger(const Path& path) { return new LineLogger(path); }
leveldb::FileLock* new_file_lock(const Path& path) { return new Lock(path); }

}  // namespace pmtree::ldb

namespace leveldb {

SequentialFile::~SequentialFile() = default;
RandomAccessFile::~RandomAccessFile() = default;
WritableFile::~WritableFile() = default;
Logger::~Logger() = default;
FileLock::~FileLock() = default;

void Log(Logger* info_log, const char* format, ...) {
  if (info_log == nullptr) return;
  std::va_list arguments;
  va_start(arguments, format);
  info_log->Logv(format, arguments);
  va_end(arguments);
}

Status WriteStringToFile(Env* env, const Slice& data, const std::string& fname) {
  WritableFile* opened = nullptr;
  if (Status status = env->NewWritableFile(fname, &opened); !status.ok()) return status;
  const std::unique_ptr<WritableFile> file(opened);
  const Status status = file->Append(data);
  return status.ok() ? file->Close() : status;
}

Status ReadFileToString(Env* env, const std::string& fname, std::string* data) {
  data->clear();
  SequentialFile* opened = nullptr;
  if (Status status = env->NewSequentialFile(fname, &opened); !status.ok()) return status;
  const std::unique_ptr<SequentialFile> file(opened);
  std::string scratch(std::size_t{1} << 16, '\0');
  for (Slice piece;; data->append(pmtree::ldb::view(piece))) {
    if (Status status = file->Read(scratch.size(), &piece, scratch.data()); !status.ok() || piece.empty())
      return status;
  }
}

}  // namespace leveldb
