// A table of orders with a primary and a secondary index. The program kills a process that is writing to it, three
// times over, and each time verifies both indexes against a model.
//
//   table NEW_DIR

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <pmtree/index.hpp>
#include <string>
#include <tuple>
#include <vector>

namespace {

struct Order {
  std::string customer;
  std::int32_t day;
  std::uint64_t id;
  std::string item;

  friend auto operator<=>(const Order&, const Order&) = default;
};

/// Safe from any thread. A batch is atomic within one store, so both indexes share one, and a key's first byte says
/// which it belongs to.
class Orders {
 public:
  explicit Orders(const std::filesystem::path& dir) : store_(Store::open(dir)) {}

  [[nodiscard]] std::optional<Order> find(std::uint64_t id) const {
    const std::optional<std::string> row = store_.get(row_key(id));
    return row ? std::optional(to_order(id, *row)) : std::nullopt;
  }

  void save(const Order& order) { replace(order.id, &order); }
  void remove(std::uint64_t id) { replace(id, nullptr); }

  /// By id, from `from` up to but not including `to`.
  [[nodiscard]] std::vector<Order> with_ids(std::uint64_t from, std::uint64_t to) const {
    std::vector<Order> orders;
    for (const auto [key, row] : store_.range(row_key(from), row_key(to))) {
      orders.push_back(to_order(std::get<1>(pmtree::decode_key<RowKey>(key)), row));
    }
    return orders;
  }

  /// By day, from `from` up to but not including `to`.
  [[nodiscard]] std::vector<Order> placed_by(const std::string& customer, std::int32_t from, std::int32_t to) const {
    std::vector<Order> orders;
    for (const auto [key, nothing] : store_.range(link_key(customer, from, 0), link_key(customer, to, 0))) {
      // A range is no snapshot: another thread may have changed the row since its link was read.
      const std::optional<Order> order = find(std::get<3>(pmtree::decode_key<LinkKey>(key)));
      if (order && link_key(order->customer, order->day, order->id) == key) orders.push_back(*order);
    }
    return orders;
  }

  /// Whether the store is sound, with as many links as rows. No write may be running.
  [[nodiscard]] bool is_sound() const {
    const auto count = [&](Space space) { return std::ranges::distance(store_.prefix(pmtree::encode_key(space))); };
    return count(Space::rows) == count(Space::links) && store_.check().ok();
  }

 private:
  using Store = pmtree::Index<std::string, std::string>;

  enum class Space : std::uint8_t { rows, links };
  using RowKey = std::tuple<Space, std::uint64_t>;
  using Row = std::tuple<std::string, std::int32_t, std::string>;
  using LinkKey = std::tuple<Space, std::string, std::int32_t, std::uint64_t>;

  static std::string row_key(std::uint64_t id) { return pmtree::encode_key(RowKey(Space::rows, id)); }
  static std::string link_key(const std::string& customer, std::int32_t day, std::uint64_t id) {
    return pmtree::encode_key(LinkKey(Space::links, customer, day, id));
  }
  static Order to_order(std::uint64_t id, std::string_view row) {
    const auto [customer, day, item] = pmtree::decode_key<Row>(row);
    return {customer, day, id, item};
  }

  void replace(std::uint64_t id, const Order* order) {
    // The batch depends on the old row, which must therefore stay as it is until the batch has been applied.
    const std::lock_guard guard(row_locks_[id % row_locks_.size()]);
    Store::Batch batch;
    if (const std::optional<Order> old = find(id)) {
      batch.erase(row_key(id));
      batch.erase(link_key(old->customer, old->day, id));
    }
    if (order != nullptr) {  // The last write to a key wins.
      batch.put(row_key(id), pmtree::encode_key(Row(order->customer, order->day, order->item)));
      batch.put(link_key(order->customer, order->day, id), "");
    }
    store_.apply(batch);
  }

  Store store_;
  std::array<std::mutex, 64> row_locks_;
};

// The rest puts the table to the test.

constexpr std::uint64_t kIds = 200;
constexpr std::array kCustomers = {"north", "northeast", "south"};

/// Each step saves this order, or with no item removes it.
Order order_of(std::uint64_t step) {
  return {kCustomers[step % 3], static_cast<std::int32_t>(step * 13 % 60) - 30, step * 7 % kIds,
          step % 11 == 0 ? "" : "item " + std::to_string(step)};
}

/// Has a child take the steps from `first` on, and kills it. Returns the first step that had not returned.
std::uint64_t write_until_killed(const std::filesystem::path& dir, std::uint64_t first) {
  std::array<int, 2> ends = {};
  const pid_t writer = pipe(ends.data()) == 0 ? fork() : -1;
  if (writer < 0) throw std::system_error(errno, std::generic_category(), "starting the writer");
  char receipt = 0;
  if (writer == 0) {
    close(ends[0]);
    Orders orders(dir);
    for (std::uint64_t step = first;; ++step) {
      const Order order = order_of(step);
      order.item.empty() ? orders.remove(order.id) : orders.save(order);
      if (write(ends[1], &receipt, 1) != 1) _exit(1);
    }
  }
  close(ends[1]);
  std::uint64_t done = first;
  while (read(ends[0], &receipt, 1) == 1) {
    if (++done == first + 150) kill(writer, SIGKILL);
  }
  close(ends[0]);
  int status = 0;
  waitpid(writer, &status, 0);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) throw std::runtime_error("the writer stopped by itself");
  return done;
}

bool holds_the_result_of(const Orders& orders, std::uint64_t steps) {
  std::map<std::uint64_t, Order> last;
  for (std::uint64_t step = 0; step < steps; ++step) last[order_of(step).id] = order_of(step);
  std::vector<Order> rows;
  for (const auto& [id, order] : last) {
    if (!order.item.empty()) rows.push_back(order);
  }
  if (orders.with_ids(0, kIds) != rows) return false;

  std::sort(rows.begin(), rows.end());
  std::vector<Order> linked;
  for (const char* customer : kCustomers) {
    for (const std::int32_t from : {-30, -10, 10}) {
      for (const Order& order : orders.placed_by(customer, from, from + 20)) linked.push_back(order);
    }
  }
  return linked == rows && orders.is_sound();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || std::filesystem::exists(argv[1])) {
    std::cerr << "Usage: table NEW_DIR\nNEW_DIR must not exist yet.\n";
    return 2;
  }
  for (std::uint64_t kills = 0, done = 0; kills < 3; ++kills) {
    done = write_until_killed(argv[1], done);
    const Orders orders(argv[1]);
    // The step that the signal interrupted has happened in both indexes or in neither.
    if (!holds_the_result_of(orders, done) && !holds_the_result_of(orders, done + 1)) {
      throw std::runtime_error("the table is wrong after " + std::to_string(done) + " steps");
    }
    std::cout << "Killed after " << done << " steps; both indexes are right." << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "table: " << error.what() << '\n';
  return 1;
}
