#include <spatialindex/SpatialIndex.h>

#include "subject.hpp"

namespace bench {
namespace {

namespace sidx = SpatialIndex;

class SpatialIndexSubject final : public Subject {
 public:
  explicit SpatialIndexSubject(std::string prefix)
      : storage_(sidx::StorageManager::createNewDiskStorageManager(prefix, kPageBytes)) {
    sidx::id_type identifier = 0;
    tree_.reset(
        sidx::RTree::createNewRTree(*storage_, 0.7, kCapacity, kCapacity, 2, sidx::RTree::RV_RSTAR, identifier));
  }

  void insert(const Rectangle& box, std::uint64_t id) override {
    tree_->insertData(0, nullptr, convert(box), static_cast<sidx::id_type>(id));
  }

  void query(const Rectangle& window, Hits& hits) override {
    Counter counter(hits);
    tree_->intersectsWithQuery(convert(window), counter);
  }

 private:
  // As many slots as a pmtree node, in one page.
  static constexpr std::uint32_t kCapacity = 32;
  static constexpr std::uint32_t kPageBytes = 2048;

  class Counter final : public sidx::IVisitor {
   public:
    explicit Counter(Hits& hits) : hits_(hits) {}
    void visitNode(const sidx::INode& /*node*/) override {}
    void visitData(const sidx::IData& data) override { hits_.add(static_cast<std::uint64_t>(data.getIdentifier())); }
    void visitData(std::vector<const sidx::IData*>& /*joined*/) override {}

   private:
    Hits& hits_;
  };

  static sidx::Region convert(const Rectangle& box) { return {box.min.data(), box.max.data(), 2}; }

  std::unique_ptr<sidx::IStorageManager> storage_;
  std::unique_ptr<sidx::ISpatialIndex> tree_;
};

}  // namespace

std::unique_ptr<Subject> make_spatialindex(std::string prefix) {
  return std::make_unique<SpatialIndexSubject>(std::move(prefix));
}

}  // namespace bench
