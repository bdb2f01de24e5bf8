#include "pmtree/detail/engine/batch.hpp"

#include <algorithm>
#include <memory_resource>
#include <vector>

#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {
namespace {

class BatchMutation final : Mutation {
 public:
  BatchMutation(StoreEngine& store, std::span<AnySortedPart> parts, ReadSet* own_reads) : store_(store), parts_(parts) {
    reads = own_reads;
    std::ranges::sort(parts, {}, [](const AnySortedPart& any) {
      return std::visit([](const auto& part) { return part.index->tree().root_ref(); }, any);
    });
    tables_.reserve(parts.size());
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

  [[nodiscard]] std::optional<Sequence> submit() {
    if (count_ == 0) return 0;
    const Sequence sequence = store_.write_path().submit(tables_, *this);
    return applied_ ? std::optional(sequence) : std::nullopt;
  }

 private:
  template <class F>
  void for_each(const F& visit) const {
    for (const AnySortedPart& part : parts_) std::visit(visit, part);
  }

  void save_old_values(Recorder& recorder) override {
    for_each([&](const auto& part) {
      for (const auto& write : part.writes) {
        if (reads == nullptr) part.index->prefetch_old_value(write.key());  // Otherwise it has probably been read.
        part.index->save_old_value(recorder, write.key());
      }
    });
  }

  bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
    WritePlan plan(buffer.filter(), count_);
    for_each([&](const auto& part) { plan.add(*part.index->own_buffer(), part.writes); });
    const std::optional<bool> written = buffer.write(attempt.self, plan, {.point = attempt.recorder});
    applied_ = written.value_or(false);
    attempt.depends_on = plan.depends_on;
    return written.has_value();
  }

  void apply(Attempt& attempt) override {
    if (count_ == 1) {  // It takes one fence, not three.
      for_each([&](const auto& part) {
        for (const auto& write : part.writes)
          part.index->tree().write(attempt.self, write, {.point = attempt.recorder});
      });
    } else {
      std::pmr::vector<AnyTreeWrites> trees(&scratch_);
      trees.reserve(parts_.size());
      for_each([&]<class Layout>(const SortedPart<Layout>& part) {
        trees.emplace_back(TreeWrites<Layout>{&part.index->tree(), part.writes});
      });
      store_.forest().apply(attempt.self, trees, Role::shared_writer, attempt.recorder);
    }
    applied_ = attempt.recorder == nullptr || attempt.recorder->is_stamped();
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    for_each([&](const auto& part) {
      for (const auto& write : part.writes) {
        if (part.index->own_buffer()->find(KeyBytes(write.key()).view())) bypass.fail();
      }
    });
    apply(attempt);
  }

  StoreEngine& store_;
  std::span<const AnySortedPart> parts_;  // By root.
  std::array<std::byte, 256> first_scratch_;
  std::pmr::monotonic_buffer_resource scratch_{first_scratch_.data(), first_scratch_.size()};
  std::pmr::vector<Table*> tables_{&scratch_};
  std::size_t count_ = 0;
  bool applied_ = false;
};

}  // namespace

std::optional<Sequence> submit_batch(StoreEngine& store, std::span<AnySortedPart> parts, ReadSet* reads) {
  return BatchMutation(store, parts, reads).submit();
}

void apply_batch(std::span<const AnyBatchPart> parts) {
  if (parts.empty()) return;
  StoreEngine& store = std::visit([](const auto& part) -> StoreEngine& { return part.index->store(); }, parts.front());
  reporting_memory(store.storage().path(), [&] {
    std::vector<std::variant<std::vector<Write<WordLayout>>, std::vector<Write<PackedLayout>>>> lists(parts.size());
    std::vector<AnySortedPart> sorted;
    sorted.reserve(parts.size());
    const auto sort = [&]<class Layout>(const BatchPart<Layout>& part) {
      auto& writes = lists[sorted.size()].template emplace<std::vector<Write<Layout>>>(part.writes->size());
      for (std::size_t at = 0; at < writes.size(); ++at) writes[at] = (*part.writes)[at];
      keep_last_writes(writes);
      sorted.emplace_back(SortedPart<Layout>{part.index, writes});
    };
    for (const AnyBatchPart& part : parts) std::visit(sort, part);
    store.write_path().await_promise(submit_batch(store, sorted, nullptr).value());
  });
}

}  // namespace pmtree::detail
