// Snapshots, transactions, and the views of an index from them.
#include <optional>

#include "handles.ipp"
#include "pmtree.h"
#include "pmtree/store.hpp"

struct pmtree_snapshot {
  pmtree::Snapshot snapshot;
};

struct pmtree_transaction {
  std::optional<pmtree::Transaction> own = {};
  pmtree::Transaction* lent = nullptr;  // By `transact`. The handle is then on the stack.
};

namespace {

pmtree::Transaction& transaction_of(pmtree_transaction* transaction) {
  return required(transaction, "transaction")->own ? *transaction->own : *transaction->lent;
}

}  // namespace

pmtree_status pmtree_snapshot_create(const pmtree_store* store, pmtree_snapshot** snapshot) {
  return create(snapshot, [&] { return store_of(store).snapshot(); });
}

void pmtree_snapshot_destroy(pmtree_snapshot* snapshot) { delete snapshot; }

pmtree_status pmtree_index_at(const pmtree_index* index, const pmtree_snapshot* snapshot, pmtree_index** view) {
  return create(view, [&] { return live(index).at(required(snapshot, "snapshot")->snapshot); });
}

pmtree_status pmtree_transaction_begin(pmtree_store* store, pmtree_transaction** transaction) {
  return create(transaction, [&] { return store_of(store).begin(); });
}

pmtree_status pmtree_transaction_commit(pmtree_transaction* transaction) {
  return guarded([&] { transaction_of(transaction).commit(); });
}

pmtree_status pmtree_transaction_rollback(pmtree_transaction* transaction) {
  return guarded([&] { transaction_of(transaction).rollback(); });
}

void pmtree_transaction_destroy(pmtree_transaction* transaction) {
  if (transaction != nullptr && transaction->own) delete transaction;
}

pmtree_status pmtree_index_in(pmtree_index* index, pmtree_transaction* transaction, pmtree_index** view) {
  return create(view, [&] { return live(index).in(transaction_of(transaction)); });
}

pmtree_status pmtree_transact(pmtree_store* store, pmtree_transaction_body body, void* context) {
  return guarded([&] {
    required(body, "body");
    store_of(store).transact([&](pmtree::Transaction& transaction) {
      pmtree_transaction handle = {.lent = &transaction};
      const pmtree_status status = call_back(body, context, &handle);
      // `transact` starts again if the loss is this transaction's own, and otherwise passes it on.
      if (status == PMTREE_ERROR_CONFLICT || status == PMTREE_ERROR_EXPIRED) {
        throw Error(errc_of(status), pmtree_last_error());
      }
      if (status != PMTREE_OK) throw CallbackStopped{status};
    });
  });
}
