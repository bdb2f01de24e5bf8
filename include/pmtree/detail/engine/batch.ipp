#include "pmtree/detail/engine/batch.hpp"

#include <algorithm>
#include <memory_resource>
#include <vector>

#include "pmtree/detail/engine/rtree_write.hpp"
#include "pmtree/detail/engine/store_engine.hpp"

namespace pmtree::detail {
namespace {

/// The nodes of so many keys stay in the processor's cache from the saving of their old values until they are written.
constexpr std::size_t kCachedWrites = 512;

class BatchMutation final : Mutation, Rider {
 public:
  BatchMutation(StoreEngine& store, std::span<AnySortedPart> parts, ReadSet* own_reads, std::span<RTreeWrite> rtrees)
      : store_(store), parts_(parts), rtrees_(rtrees) {
    reads = own_reads;
    changes_rtrees = merges = !rtrees.empty();
    std::ranges::sort(rtrees, {}, [](const RTreeWrite& write) { return write.engine().tree().root_ref(); });
    std::ranges::sort(parts, {}, [](const AnySortedPart& any) {
      return std::visit([](const auto& part) { return part.index->tree().root_ref(); }, any);
    });
    tables_.reserve(parts.size());
    for_each([&](const auto& part) {
      tables_.push_back(part.index);
      count_ += part.writes.size();
    });
    for (const RTreeWrite& write : rtrees) tables_.push_back(&write.engine());
    const auto is_foreign = [&](const Table* table) { return &table->store() != &store; };
    if (std::ranges::any_of(tables_, is_foreign) || std::ranges::adjacent_find(tables_) != tables_.end()) {
      fail(Errc::invalid_argument, store.storage().path(), "a batch names an index twice, or one of another store",
           "give each of one store's indexes one part");
    }
  }

  [[nodiscard]] std::optional<Sequence> submit() {
    if (count_ == 0 && rtrees_.empty()) return 0;
    const Sequence sequence = store_.write_path().submit(tables_, *this);
    return applied_ ? std::optional(sequence) : std::nullopt;
  }

 private:
  template <class F>
  void for_each(const F& visit) const {
    for (const AnySortedPart& part : parts_) std::visit(visit, part);
  }

  void begin(Attempt& attempt) override {
    self_ = &attempt.self;
    attempt.depends_on = 0;
    for (RTreeWrite& write : rtrees_) attempt.depends_on = std::max(attempt.depends_on, write.begin(attempt));
  }
  void end() noexcept override {
    for (RTreeWrite& write : rtrees_) write.end(applied_);
  }
  void join(AtomicUpdate& update) override {
    for (RTreeWrite& write : rtrees_) write.join(update);
  }
  void leave(bool committed) noexcept override {
    for (RTreeWrite& write : rtrees_) write.leave(*self_, committed);
  }

  void save_old_copies(Recorder& recorder) override {
    for (const RTreeWrite& write : rtrees_) write.save_old_values(recorder);
  }
  void save_old_values(Recorder& recorder) override {
    for_each([&](const auto& part) {
      if (reads == nullptr) return part.index->save_old_values(recorder, part.writes);
      // A transaction has probably read the keys, so there are no cache misses to overlap.
      for (const auto& write : part.writes) part.index->save_old_value(recorder, write.key());
    });
  }

  bool try_with(WriteBuffer& buffer, Attempt& attempt) override {
    std::size_t count = count_;
    for (const RTreeWrite& write : rtrees_) count += write.changes();
    if (count == 0) {
      // Its erases have found nothing. It must still be refused if it would have written something by now.
      const Sequence last = buffer.completed();
      applied_ = attempt.recorder == nullptr || attempt.recorder->reached_in_log(last, last);
      attempt.depends_on = last;
      return true;
    }
    WritePlan plan(buffer.filter(), count);
    for_each([&](const auto& part) { plan.add(*part.index->own_buffer(), part.writes); });
    for (const RTreeWrite& write : rtrees_) write.add_to(plan);
    StampingPoint stamping(attempt.recorder, rtrees_);
    const std::optional<bool> written = buffer.write(
        attempt.self, plan, {.point = rtrees_.empty() ? static_cast<CommitPoint*>(attempt.recorder) : &stamping});
    applied_ = written.value_or(false);
    attempt.note_outcome(plan);
    return written.has_value();
  }

  [[nodiscard]] bool try_to_overwrite(Attempt& attempt) const {
    const auto in_tree = [&](const auto& part) {
      return part.index->tree().try_to_overwrite(attempt.self, part.writes, attempt.recorder);
    };
    return parts_.size() == 1 && rtrees_.empty() && std::visit(in_tree, parts_.front());
  }

  void apply(Attempt& attempt) override {
    if (count_ == 1 && rtrees_.empty()) {  // It takes one fence, not three.
      for_each([&](const auto& part) {
        for (const auto& write : part.writes)
          part.index->tree().write(attempt.self, write, {.point = attempt.recorder});
      });
    } else if (!try_to_overwrite(attempt)) {
      std::pmr::vector<AnyTreeWrites> trees(&scratch_);
      trees.reserve(parts_.size());
      const bool are_cached = attempt.recorder != nullptr && attempt.recorder->bytes() != 0 && count_ <= kCachedWrites;
      for_each([&]<class Layout>(const SortedPart<Layout>& part) {
        trees.emplace_back(TreeWrites<Layout>{&part.index->tree(), part.writes, are_cached});
      });
      store_.forest().apply(attempt.self, trees, Role::shared_writer, attempt.recorder,
                            rtrees_.empty() ? nullptr : this);
    }
    applied_ = attempt.recorder == nullptr || attempt.recorder->is_stamped();
  }

  void apply_in_full_store(Attempt& attempt, const WriteBuffer::Bypass& bypass) override {
    for_each([&](const auto& part) {
      for (const auto& write : part.writes) {
        if (part.index->own_buffer()->find(KeyBytes(write.key()).view())) bypass.fail();
      }
    });
    if (std::ranges::any_of(rtrees_, &RTreeWrite::meets_buffered)) bypass.fail();
    for (RTreeWrite& write : rtrees_) write.exclude_readers();
    apply(attempt);
  }

  StoreEngine& store_;
  std::span<const AnySortedPart> parts_;  // By root.
  std::span<RTreeWrite> rtrees_;          // Likewise.
  Participant* self_ = nullptr;
  std::array<std::byte, 256> first_scratch_;
  std::pmr::monotonic_buffer_resource scratch_{first_scratch_.data(), first_scratch_.size()};
  std::pmr::vector<Table*> tables_{&scratch_};
  std::size_t count_ = 0;
  bool applied_ = false;
};

}  // namespace

std::optional<Sequence> submit_batch(StoreEngine& store, std::span<AnySortedPart> parts, ReadSet* reads,
                                     std::span<RTreeWrite> rtrees) {
  return BatchMutation(store, parts, reads, rtrees).submit();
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
