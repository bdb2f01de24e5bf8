#include "pmtree/detail/storage/stepwise_free.hpp"

namespace pmtree::detail {

void StepwiseFree::free(Ref block, Layer layer, bool continues) {
  if (!freed_.insert(block).second) storage_.fail_at(block, "a block has two owners");
  update_->free(block, layer, continues);
}

void StepwiseFree::end_step() {
  if (update_->record_words() >= storage_.environment().free_step_words) commit();
}

void StepwiseFree::commit() {
  if (update_->record_words() != 0) update_->commit();
  update_.emplace(storage_);
  freed_.clear();
}

}  // namespace pmtree::detail
