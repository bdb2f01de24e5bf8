#include "pmtree/detail/engine/edits.hpp"

#include "pmtree/detail/buffer/change.hpp"
#include "pmtree/detail/engine/transaction_state.hpp"

namespace pmtree::detail {
namespace {

template <NodeLayout Layout>
TransactionPart<Layout>& running_part(const Viewpoint<Layout>& viewpoint, const typename Layout::Record& record) {
  viewpoint.engine().storage().require_write_access();
  viewpoint.engine().require_within_limits(record);
  viewpoint.part()->transaction().require_running();
  return *viewpoint.part();
}

template <NodeLayout Layout>
ReadOnDemand on_demand(const Viewpoint<Layout>& viewpoint, bool* is_asked) {
  return {{viewpoint.shared_snapshot(), &viewpoint.part()->transaction()}, is_asked};
}

}  // namespace

void ReadOnDemand::ask() const {
  if (transaction_ == nullptr) fail_closed();
  transaction_->require_running();
  if (is_asked_ != nullptr) *is_asked_ = true;
}

template <NodeLayout Layout>
void Edits<Layout>::put(const Viewpoint<Layout>& viewpoint, const typename Layout::Record& record) {
  TransactionPart<Layout>& part = running_part(viewpoint, record);
  reporting_memory("transaction", [&] { part.write(record.key, value_bytes(record.value)); });
}

template <NodeLayout Layout>
std::pair<bool, ReadOnDemand> Edits<Layout>::erase(const Viewpoint<Layout>& viewpoint, Key key) {
  TransactionPart<Layout>& part = running_part(viewpoint, {key, {}});
  return reporting_memory("transaction", [&] {
    bool present = false;
    bool* is_asked = nullptr;
    if (const SharedValue* const own = part.own_write(key)) {
      present = own->is_present();
    } else {
      present = viewpoint.engine().contains(key, viewpoint.listed());
      if (const std::optional<SharedValue> old = viewpoint.old_value(key)) present = old->is_present();
      KeyInterval keys = {std::string(KeyBytes(key).view()), std::string()};
      KeyInterval::set_above(*keys.high, keys.low);
      is_asked = &part.note_erase(std::move(keys), false).is_asked;
    }
    part.write(key, std::nullopt);
    return std::pair(present, on_demand(viewpoint, is_asked));
  });
}

template <NodeLayout Layout>
std::pair<std::size_t, ReadOnDemand> Edits<Layout>::erase_range(const Viewpoint<Layout>& viewpoint, Key from, Key to) {
  TransactionPart<Layout>& part = running_part(viewpoint, {from, {}});
  viewpoint.engine().require_within_limits(to);
  if (from >= to) return {0, on_demand(viewpoint, nullptr)};
  return reporting_memory("transaction", [&] {
    auto& erased = part.note_erase({std::string(KeyBytes(from).view()), std::string(KeyBytes(to).view())}, false);
    const std::size_t count = part.erase_range(erased.keys, viewpoint.shared_snapshot(), true);
    erased.is_range = true;  // Only now, since the commit would erase the range even if this had thrown.
    return std::pair(count, on_demand(viewpoint, &erased.is_asked));
  });
}

}  // namespace pmtree::detail
