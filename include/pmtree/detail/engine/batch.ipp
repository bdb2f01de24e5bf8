#include "pmtree/detail/engine/batch.hpp"

#include <algorithm>

#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {
namespace {

template <NodeLayout Layout>
struct SortedPart {
  explicit SortedPart(const BatchPart<Layout>& part) : index(part.index), writes(part.writes->size()) {
    for (std::size_t at = 0; at < writes.size(); ++at) writes[at] = (*part.writes)[at];
    keep_last_writes(writes);
  }

  IndexEngine<Layout>* index;
  std::vector<Write<Layout>> writes;
};

class BatchMutation final : public Mutation {
 public:
  BatchMutation(StoreEngine& store, std::span<const AnyBatchPart> parts) : store_(store) {
    parts_.reserve(parts.size());
    for (const AnyBatchPart& any : parts) {
      std::visit([&](const auto& part) { parts_.emplace_back(SortedPart(part)); }, any);
    }
    std::ranges::sort(parts_, {}, [](const Part& any) {
      return std::visit([](const auto& part) { return part.index->tree().root_ref(); }, any);
    });
    for_each([&](const auto& part) {
      tables_.push_back(part.index);
      count_ += part.writes.size();
    });
    const auto is_foreign = [&](const Table* table) { return &table->store() != &store; };
    if (std::ranges::any_of(tables_, is_foreign) || std::ranges::adjacent_find(tables_) != tables_.end()) {
      fail(Errc::invalid_argument, store.storage().path(), "a batch names an index twice, or one of another store",
           "give each of one store's indexes one part");
    }
  }

  void run() {
    if (count_ != 0) store_.write_path().run(tables_, *this);
  }

 private:
  using Part = std::variant<SortedPart<WordLayout>, SortedPart<PackedLayout>>;

  template <class F>
  void for_each(const F& visit) const {
    for (const Part& part : parts_) std::visit(visit, part);
  }

  void save_old_values() override {
    for_each([](const auto& part) {
      for (const auto& write : part.writes) part.index->save_old_value(write.key());
    });
  }

  bool try_with(WriteBuffer& buffer, Participant& self) override {
    WritePlan plan(buffer.filter(), count_);
    for_each([&](const auto& part) { plan.add(*part.index->own_buffer(), std::span(part.writes)); });
    return buffer.write(self, plan, {}).has_value();
  }

  void apply(Participant& self) override {
    std::vector<AnyTreeWrites> trees;
    trees.reserve(parts_.size());
    for_each([&]<class Layout>(const SortedPart<Layout>& part) {
      trees.emplace_back(TreeWrites<Layout>{&part.index->tree(), part.writes});
    });
    store_.forest().apply(self, trees);
  }

  void apply_in_full_store(Participant& self, const WriteBuffer::Bypass& bypass) override {
    for_each([&](const auto& part) {
      for (const auto& write : part.writes) {
        if (part.index->own_buffer()->find(KeyBytes(write.key()).view())) bypass.fail();
      }
    });
    apply(self);
  }

  StoreEngine& store_;
  std::vector<Part> parts_;  // By root.
  std::vector<Table*> tables_;
  std::size_t count_ = 0;
};

}  // namespace

void apply_batch(std::span<const AnyBatchPart> parts) {
  if (parts.empty()) return;
  StoreEngine& store = std::visit([](const auto& part) -> StoreEngine& { return part.index->store(); }, parts.front());
  reporting_memory(store.storage().path(), [&] { BatchMutation(store, parts).run(); });
}

}  // namespace pmtree::detail
