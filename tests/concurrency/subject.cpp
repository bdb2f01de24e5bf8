#include "concurrency/subject.hpp"

#include <charconv>
#include <stdexcept>
#include <string>

#include "index/stores.hpp"
#include "pmtree/detail/tree/forest.hpp"
#include "pmtree/index.hpp"

namespace pmtree::testing {
namespace {

using Number = Subject::Number;

struct Words {
  using Type = Number;
  static Number spell(Number number) { return number; }
  static Number read(Number stored) { return stored; }
};

/// Twelve digits, and then a tail whose length and bytes depend on them, so that a torn string shows.
struct Strings {
  using Type = std::string;
  static constexpr std::size_t kDigits = 12;

  [[nodiscard]] std::string spell(Number number) const {
    const std::uint64_t hash = detail::mix(number);
    const std::size_t tail = (overflows && hash % 3 == 0 ? 230 : 0) + (hash >> 8) % 40;
    return padded(number, kDigits).append(tail, static_cast<char>(hash >> 32));
  }
  [[nodiscard]] Number read(std::string_view stored) const {
    Number number = 0;
    const std::string_view digits = stored.substr(0, kDigits);
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (stored != spell(number)) throw std::runtime_error("a torn string, like that of " + std::to_string(number));
    return number;
  }

  bool overflows;
};

template <class Spelling>
class IndexSubject final : public Subject {
  using Type = typename Spelling::Type;
  using Store = Index<Type, Type>;

  class IndexCursor final : public Cursor {
   public:
    IndexCursor(const Store& index, Spelling as) : cursor_(index.cursor()), as_(as) {}
    void seek(Number key, bool forward) override {
      forward ? cursor_.seek(as_.spell(key)) : cursor_.seek_for_prev(as_.spell(key));
    }
    void move(bool forward) override { forward ? cursor_.next() : cursor_.prev(); }
    [[nodiscard]] std::optional<Entry> entry() const override {
      if (!cursor_.valid()) return std::nullopt;
      return Entry(as_.read(cursor_.key()), as_.read(cursor_.value()));
    }

   private:
    typename Store::Cursor cursor_;
    Spelling as_;
  };

 public:
  IndexSubject(Spelling as, const std::filesystem::path& dir, const Options& options,
               const detail::Environment& environment)
      : as_(as), index_(detail::open_index<Type, Type>(dir, options, environment)) {}

  Number get(Number key) override { return read(index_.get(as_.spell(key))); }
  bool contains(Number key) override { return index_.contains(as_.spell(key)); }
  std::vector<Number> get_many(std::span<const Number> keys) override {
    std::vector<Type> spelled;
    for (const Number key : keys) spelled.push_back(as_.spell(key));
    std::vector<std::optional<Type>> results(keys.size());
    index_.get_many(std::vector<typename Store::key_view>(spelled.begin(), spelled.end()), results);
    std::vector<Number> values(keys.size());
    for (std::size_t at = 0; at < keys.size(); ++at) values[at] = read(results[at]);
    return values;
  }

  void put(Number key, Number value) override { index_.put(as_.spell(key), as_.spell(value)); }
  bool insert(Number key, Number value) override { return index_.insert(as_.spell(key), as_.spell(value)); }
  bool update(Number key, Number value) override { return index_.update(as_.spell(key), as_.spell(value)); }
  bool erase(Number key) override { return index_.erase(as_.spell(key)); }
  bool compare_exchange(Number key, Number expected, Number desired) override {
    return index_.compare_exchange(as_.spell(key), as_.spell(expected), as_.spell(desired));
  }
  void erase_range(Number from, Number to) override { index_.erase_range(as_.spell(from), as_.spell(to)); }

  void apply(std::span<const Entry> writes) override {
    typename Store::Batch batch;
    for (const auto& [key, value] : writes) {
      value == kAbsent ? batch.erase(as_.spell(key)) : batch.put(as_.spell(key), as_.spell(value));
    }
    index_.apply(batch);
  }
  void bulk_load(std::span<const Entry> entries) override {
    std::vector<std::pair<Type, Type>> pairs;
    for (const auto& [key, value] : entries) pairs.emplace_back(as_.spell(key), as_.spell(value));
    index_.bulk_load(pairs);
  }

  std::vector<Entry> scan(Number from, std::size_t limit) override {
    std::vector<Entry> seen;
    index_.scan(as_.spell(from), limit,
                [&](auto key, auto value) { seen.emplace_back(as_.read(key), as_.read(value)); });
    return seen;
  }
  std::unique_ptr<Cursor> cursor() override { return std::make_unique<IndexCursor>(index_, as_); }

  std::uint64_t size() override { return index_.size(); }
  void backup(const std::filesystem::path& new_dir) override { index_.backup(new_dir); }
  Stats stats() override { return index_.stats(); }
  CheckReport check() override { return index_.check(); }
  bool split_early() override { return detail::engine_of(index_).tree().forest().split_noted(); }

 private:
  [[nodiscard]] Number read(const std::optional<Type>& value) const { return value ? as_.read(*value) : kAbsent; }

  Spelling as_;
  Store index_;
};

}  // namespace

std::unique_ptr<Subject> Subject::open(Shape shape, const std::filesystem::path& dir, const Options& options,
                                       const detail::Environment& environment) {
  if (shape == Shape::words) return std::make_unique<IndexSubject<Words>>(Words(), dir, options, environment);
  return std::make_unique<IndexSubject<Strings>>(Strings{shape == Shape::overflow}, dir, options, environment);
}

}  // namespace pmtree::testing
