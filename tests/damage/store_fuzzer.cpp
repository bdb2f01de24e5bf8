// Opens, checks and salvages a damaged store. The first byte picks a specimen, and every eight after it are one edit.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>

#include "damage/specimens.hpp"
#include "pmtree/detail/salvage/salvage.hpp"
#include "pmtree/detail/storage/format.hpp"
#include "storage/samples.hpp"
#include "support/folder.hpp"

namespace pmtree::testing {
namespace {

struct Edit {
  std::uint16_t target;  // Which word.
  std::uint16_t other;   // Which word to copy from.
  std::uint8_t kind;
  std::uint8_t shift;
  std::uint16_t operand;
};

class Victim {
 public:
  explicit Victim(const Specimen& specimen)
      : sealed_(specimen.end == Specimen::closed), records_(specimen.build(dir_)), intact_(folder_.read()) {
    // Words that are zero or text steer nothing, and are most of a store.
    const auto is_control = [](std::byte byte) { return byte < std::byte{' '} || byte > std::byte{'~'}; };
    for (const auto& [name, entry] : folder_.list()) {
      for (std::size_t at = constant_start(name); at + 8 <= entry.bytes.size(); at += 8) {
        const std::span word = entry.bytes.subspan(at, 8);
        if (word_in(word) != 0 && std::ranges::any_of(word, is_control)) words_.emplace_back(name, at);
      }
    }
  }

  void run(std::span<const std::uint8_t> input, bool with_salvage) {
    folder_.restore(intact_);
    const Folder::Listing files = folder_.list();
    for (Edit edit = {}; input.size() >= sizeof edit; input = input.subspan(sizeof edit)) {
      std::memcpy(&edit, input.data(), sizeof edit);
      apply(edit, files);
    }
    if (with_salvage) salvage();
    const Findings findings = inspect(dir_);
    if (sealed_ && findings.problems.empty() && findings.records != records_) std::abort();
  }

 private:
  static std::uint64_t& word_in(std::span<std::byte> bytes) { return *reinterpret_cast<std::uint64_t*>(bytes.data()); }

  [[nodiscard]] std::span<std::byte> from_word(const Folder::Listing& files, std::size_t number) const {
    const auto& [name, at] = words_[number % words_.size()];
    return files.at(name).bytes.subspan(at);
  }

  void apply(const Edit& edit, const Folder::Listing& files) const {
    const std::span target = from_word(files, edit.target);
    const std::span other = from_word(files, edit.other);
    const std::size_t run = std::min({std::size_t{edit.operand} % 4096, target.size(), other.size()});
    const std::uint64_t operand = std::uint64_t{edit.operand} << edit.shift % 64;
    switch (edit.kind % 8) {
      case 0:
        word_in(target) ^= detail::bit(edit.shift % 64U);
        break;
      case 1:
        word_in(target) += operand;
        break;
      case 2:
        word_in(target) = operand;
        break;
      case 3:
        word_in(target) = word_in(other);
        break;
      case 4:
        word_in(target) = word_in(from_word(files, edit.target + edit.shift % 8U));
        break;
      case 5:
        std::memmove(target.data(), other.data(), run);
        break;
      case 6:
        std::memset(target.data(), edit.shift, run);
        break;
      default:
        target[(8 + edit.operand % 64U) % target.size()] = std::byte{edit.shift};
    }
  }

  void salvage() const {
    const Folder copy;
    detail::SalvageReport report;
    const auto error =
        error_of([&] { report = detail::salvage(dir_, copy.path(), {.environment = small_environment()}); });
    if (error && error->code() == Errc::corrupt) return;
    const Findings findings = inspect(copy.path());
    if (!findings.problems.empty() || (sealed_ && report.problems.empty() && findings.records != records_))
      std::abort();
  }

  Folder folder_;
  std::filesystem::path dir_ = folder_.path() / "store";
  bool sealed_;
  Records records_;
  Files intact_;
  std::vector<std::pair<std::string, std::size_t>> words_;
};

}  // namespace
}  // namespace pmtree::testing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pmtree::testing;
  static const std::vector<Specimen> specimens = all_specimens();
  static std::vector<std::unique_ptr<Victim>> victims(specimens.size());
  if (size == 0) return 0;
  const std::size_t which = data[0] % specimens.size();
  if (!victims[which]) victims[which] = std::make_unique<Victim>(specimens[which]);
  // Salvage formats a pool, which takes longer than all the rest.
  victims[which]->run({data + 1, size - 1}, data[0] >= 192);
  return 0;
}
