#include "iterator.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "status.hpp"

namespace pmtree::ldb {
namespace {

using leveldb::Slice;
using leveldb::Status;
using Cursor = decltype(std::declval<const Records::View&>().cursor());

/// Without a cursor, or after a failure, it is on no entry for good.
class CursorIterator final : public leveldb::Iterator {
 public:
  explicit CursorIterator(Cursor cursor) : cursor_(std::move(cursor)) {}
  explicit CursorIterator(Status status) : status_(std::move(status)) {}

  void SeekToFirst() override {
    move([](Cursor& cursor) { cursor.seek_first(); });
  }
  void SeekToLast() override {
    move([](Cursor& cursor) { cursor.seek_last(); });
  }
  void Seek(const Slice& target) override {
    move([&](Cursor& cursor) {
      const std::string_view start = view(target).substr(0, kLongestKey);
      cursor.seek(start);
      if (target.size() > kLongestKey && cursor.valid() && cursor.key() == start) cursor.next();
    });
  }
  void Next() override {
    move([](Cursor& cursor) { cursor.next(); });
  }
  void Prev() override {
    move([](Cursor& cursor) { cursor.prev(); });
  }

  [[nodiscard]] bool Valid() const override { return valid_; }
  [[nodiscard]] Slice key() const override { return key_; }
  [[nodiscard]] Slice value() const override { return value_; }
  [[nodiscard]] Status status() const override { return status_; }

 private:
  template <class F>
  void move(F&& step) {
    valid_ = false;
    if (!cursor_) return;
    try {
      step(*cursor_);
      if (!cursor_->valid()) return;
      key_ = slice(cursor_->key());
      value_ = slice(cursor_->value());
      valid_ = true;
    } catch (const std::exception& failure) {
      cursor_.reset();
      status_ = status_of(failure);
    }
  }

  std::optional<Cursor> cursor_;
  bool valid_ = false;
  Slice key_;
  Slice value_;
  Status status_;
};

}  // namespace

leveldb::Iterator* new_iterator(const Records::View& records) { return new CursorIterator(records.cursor()); }

}  // namespace pmtree::ldb

namespace leveldb {

// The node within the iterator is only the list's anchor.
Iterator::Iterator() : cleanup_head_{} {}

Iterator::~Iterator() {
  while (const std::unique_ptr<CleanupNode> node{cleanup_head_.next}) {
    cleanup_head_.next = node->next;
    node->Run();
  }
}

void Iterator::RegisterCleanup(CleanupFunction function, void* arg1, void* arg2) {
  cleanup_head_.next = new CleanupNode{function, arg1, arg2, cleanup_head_.next};
}

Iterator* NewEmptyIterator() { return NewErrorIterator({}); }
Iterator* NewErrorIterator(const Status& status) { return new pmtree::ldb::CursorIterator(status); }

}  // namespace leveldb
