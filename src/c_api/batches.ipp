// Many writes in one call: batches and bulk loads.
#include <iterator>
#include <string_view>
#include <utility>

#include "handles.ipp"
#include "pmtree.h"

struct pmtree_batch {
  StringIndex::Batch batch;
};

namespace {

/// The records of a pmtree_source, as a range that is its own iterator.
class SourceRecords {
 public:
  SourceRecords(pmtree_source next, void* context) noexcept : next_(next), context_(context) {}

  [[nodiscard]] SourceRecords begin() const { return ++SourceRecords(next_, context_); }
  [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

  SourceRecords& operator++() {
    key_ = value_ = {};
    status_ = call_back(next_, context_, &key_, &value_);
    if (status_ != PMTREE_OK && status_ != PMTREE_KEY_ABSENT) throw CallbackStopped{status_};
    return *this;
  }
  [[nodiscard]] std::pair<std::string_view, std::string_view> operator*() const {
    return {view_of(key_), view_of(value_)};
  }
  [[nodiscard]] bool operator==(std::default_sentinel_t /*end*/) const noexcept { return status_ != PMTREE_OK; }

 private:
  pmtree_source next_;
  void* context_;
  pmtree_status status_ = PMTREE_OK;
  pmtree_bytes key_ = {};
  pmtree_bytes value_ = {};
};

}  // namespace

pmtree_status pmtree_batch_create(pmtree_batch** batch) {
  return create(batch, [] { return StringIndex::Batch(); });
}

void pmtree_batch_destroy(pmtree_batch* batch) { delete batch; }

pmtree_status pmtree_batch_put(pmtree_batch* batch, pmtree_bytes key, pmtree_bytes value) {
  return guarded([&] { required(batch, "batch")->batch.put(view_of(key), view_of(value)); });
}

pmtree_status pmtree_batch_erase(pmtree_batch* batch, pmtree_bytes key) {
  return guarded([&] { required(batch, "batch")->batch.erase(view_of(key)); });
}

pmtree_status pmtree_batch_clear(pmtree_batch* batch) {
  return guarded([&] { required(batch, "batch")->batch.clear(); });
}

pmtree_status pmtree_batch_size(const pmtree_batch* batch, size_t* size) {
  return guarded([&] { *required(size, "size") = required(batch, "batch")->batch.size(); });
}

pmtree_status pmtree_apply(pmtree_index* index, const pmtree_batch* batch) {
  return guarded([&] { live(index).apply(required(batch, "batch")->batch); });
}

pmtree_status pmtree_bulk_load(pmtree_index* index, pmtree_source next, void* context) {
  return guarded([&] { live(index).bulk_load(SourceRecords(required(next, "next"), context)); });
}
