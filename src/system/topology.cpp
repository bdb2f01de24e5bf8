#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <sys/sysmacros.h>

#include <array>
#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pmtree/detail/platform/bytes.hpp"
#include "pmtree/detail/system/environment.hpp"
#include "pmtree/detail/system/file.hpp"
#include "pmtree/detail/system/pmem_device.hpp"

namespace pmtree::detail {
namespace {

class SystemTopology final : public Topology {
 public:
  SystemTopology() {
    if (numa_available() < 0 || numa_max_node() <= 0) return;
    nodes_ = static_cast<unsigned>(numa_max_node()) + 1;
    // numa_node_of_cpu is too slow to ask at each allocation.
    for (int cpu = 0; cpu < numa_num_configured_cpus(); ++cpu) {
      node_of_cpu_.push_back(static_cast<unsigned>(std::max(numa_node_of_cpu(cpu), 0)));
      running_nodes_.insert(node_of_cpu_.back());
    }
  }

  [[nodiscard]] unsigned node_count() const noexcept override { return nodes_; }

  [[nodiscard]] unsigned rank_of(unsigned node) const noexcept override {
    return static_cast<unsigned>(std::distance(running_nodes_.begin(), running_nodes_.lower_bound(node)));
  }

  [[nodiscard]] bool maps_pmem(const File& first_pool) const noexcept override { return first_pool.is_dax(); }

  [[nodiscard]] std::optional<PmemDevice> pmem_under(const Inode& inode) const override {
    const dev_t number = inode.status().st_dev;
    std::optional<PmemDevice> device =
        read_pmem_device("/sys/dev/block/" + std::to_string(major(number)) + ':' + std::to_string(minor(number)));
    if (device && device->numa_node >= nodes_) device->numa_node.reset();
    return device;
  }

  [[nodiscard]] unsigned current_node() const noexcept override {
    if (nodes_ == 1) return 0;
    const auto cpu = static_cast<std::size_t>(sched_getcpu());
    return cpu < node_of_cpu_.size() ? node_of_cpu_[cpu] : 0;
  }

  // libnuma's own binding calls print when a sandbox denies them; the bare system call does not.
  void prefer(std::span<std::byte> bytes, unsigned node) const noexcept override {
    std::array<unsigned long, 16> mask{};
    if (nodes_ == 1 || node >= 64 * mask.size()) return;
    mask[node / 64] = bit(node % 64);
    mbind(bytes.data(), bytes.size(), MPOL_PREFERRED, mask.data(), 64 * mask.size(), 0);
  }

 private:
  unsigned nodes_ = 1;
  std::vector<unsigned> node_of_cpu_;
  std::set<unsigned> running_nodes_;
};

}  // namespace

const Topology& Topology::system() {
  // Never destroyed, since a static Index may outlive it. A guarded static would hang a child that was forked while
  // another thread was inside the guard.
  static constinit std::atomic<const Topology*> shared = nullptr;
  const Topology* topology = shared.load();
  if (topology != nullptr) return *topology;
  auto own = std::make_unique<const SystemTopology>();
  return shared.compare_exchange_strong(topology, own.get()) ? *own.release() : *topology;
}

}  // namespace pmtree::detail
