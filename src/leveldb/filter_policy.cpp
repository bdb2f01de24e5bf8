// A database ignores its filter policy. This one works all the same, for callers who use it themselves.
#include <leveldb/filter_policy.h>
#include <leveldb/slice.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstdint>

namespace leveldb {
namespace {

/// A filter is its number of probes, in a byte, and then its bits.
class Bloom final : public FilterPolicy {
 public:
  explicit Bloom(int bits_per_key) : bits_per_key_(static_cast<std::size_t>(std::max(bits_per_key, 1))) {}

  /// Not LevelDB's name, since the bits differ.
  [[nodiscard]] const char* Name() const override { return "pmtree.Bloom"; }

  void CreateFilter(const Slice* keys, int n, std::string* dst) const override {
    const std::size_t probes = std::clamp<std::size_t>(bits_per_key_ * 7 / 10, 1, 32);  // ln 2 a bit is the best.
    std::string bits(static_cast<std::size_t>(n) * bits_per_key_ / 8 + 8, '\0');
    for (int i = 0; i < n; ++i) {
      for (std::size_t probe = 0; probe < probes; ++probe) {
        const std::size_t bit = bit_for(keys[i], probe, bits.size());
        bits[bit / 8] = static_cast<char>(bits[bit / 8] | 1 << bit % 8);
      }
    }
    dst->append(1, static_cast<char>(probes)).append(bits);
  }

  [[nodiscard]] bool KeyMayMatch(const Slice& key, const Slice& filter) const override {
    if (filter.size() < 2) return false;
    for (std::size_t probe = 0; probe < static_cast<std::uint8_t>(filter[0]); ++probe) {
      const std::size_t bit = bit_for(key, probe, filter.size() - 1);
      if ((filter[1 + bit / 8] >> bit % 8 & 1) == 0) return false;
    }
    return true;
  }

 private:
  static std::size_t bit_for(const Slice& key, std::size_t probe, std::size_t bytes) noexcept {
    return XXH64(key.data(), key.size(), probe) % (8 * bytes);
  }

  std::size_t bits_per_key_;
};

}  // namespace

FilterPolicy::~FilterPolicy() = default;

const FilterPolicy* NewBloomFilterPolicy(int bits_per_key) { return new Bloom(bits_per_key); }

}  // namespace leveldb
