#include <pmtree/store.hpp>
#include <ranges>

#include "bank.hpp"

namespace transactions {
namespace {

class Pmtree final : public Bank {
 public:
  Pmtree(const std::filesystem::path& dir, const Settings& settings)
      : store_(pmtree::Store::open(dir, settings.options())) {
    accounts_.bulk_load(std::views::iota(std::uint64_t{0}, settings.records) |
                        std::views::transform([](std::uint64_t account) { return std::pair(account, 0); }));
  }

  std::unique_ptr<Teller> teller() override { return std::make_unique<Own>(*this); }
  std::int64_t balance(std::uint64_t account) override { return accounts_.get(account).value(); }

 private:
  struct Own final : Teller {
    explicit Own(Pmtree& own_bank) noexcept : bank(own_bank) {}

    unsigned transfer(std::uint64_t from, std::uint64_t to) override {
      unsigned tries = 0;
      bank.store_.transact([&](pmtree::Transaction& txn) {
        ++tries;
        const auto accounts = bank.accounts_.in(txn);
        const std::int64_t paying = accounts.get(from).value();
        const std::int64_t paid = accounts.get(to).value();
        accounts.put(from, paying - 1);
        accounts.put(to, paid + 1);
      });
      return tries;
    }

    Pmtree& bank;
  };

  pmtree::Store store_;
  pmtree::Index<std::uint64_t, std::int64_t> accounts_ = store_.index<std::uint64_t, std::int64_t>("accounts");
};

}  // namespace

std::unique_ptr<Bank> open_pmtree(const std::filesystem::path& dir, const Settings& settings) {
  return std::make_unique<Pmtree>(dir, settings);
}

}  // namespace transactions
