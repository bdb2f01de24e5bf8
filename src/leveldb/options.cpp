// The default options, and the comparator among them.
#include <leveldb/comparator.h>
#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/slice.h>

namespace leveldb {
namespace {

class Bytewise final : public Comparator {
 public:
  [[nodiscard]] int Compare(const Slice& a, const Slice& b) const override { return a.compare(b); }
  [[nodiscard]] const char* Name() const override { return "leveldb.BytewiseComparator"; }
  // The interface allows these to leave the key as it is.
  void FindShortestSeparator(std::string* /*start*/, const Slice& /*limit*/) const override {}
  void FindShortSuccessor(std::string* /*key*/) const override {}
};

}  // namespace

Comparator::~Comparator() = default;

const Comparator* BytewiseComparator() {
  static const Comparator* const bytewise = new Bytewise;  // Never destroyed: a host's own statics may use it last.
  return bytewise;
}

Options::Options() : comparator(BytewiseComparator()), env(Env::Default()) {}

}  // namespace leveldb
