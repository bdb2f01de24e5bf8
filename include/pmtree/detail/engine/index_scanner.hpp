#pragma once

#include <cstddef>
#include <optional>

#include "pmtree/detail/buffer/merged_scanner.hpp"
#include "pmtree/detail/engine/index_engine.hpp"
#include "pmtree/detail/follower/followed_scanner.hpp"

namespace pmtree::detail {

/// Reads an index a page at a time, as TreeScanner does, through the write buffer or the follower if there is one.
template <NodeLayout Layout>
class IndexScanner {
 public:
  using Page = typename TreeScanner<Layout>::Page;

  /// `at` is as in `IndexEngine::get`.
  explicit IndexScanner(IndexEngine<Layout>& engine, Reading reading = Reading::records,
                        const ListedSnapshot* at = nullptr)
      : path_(engine.storage().path()), tree_(engine.tree(), reading) {
    if (engine.own_buffer() != nullptr)
      merged_.emplace(*engine.buffer(), *engine.own_buffer(), tree_,
                      at != nullptr ? std::optional(at->logged) : std::nullopt);
    if (engine.followed() != nullptr) followed_.emplace(*engine.followed(), reading);
  }

  using Meanwhile = typename TreeScanner<Layout>::Meanwhile;

  [[nodiscard]] Page seek(const Start<Layout>& start, std::size_t wanted, const Meanwhile* meanwhile = nullptr) {
    return reporting_memory(path_, [&] {
      return merged_     ? merged_->seek(start, wanted)
             : followed_ ? followed_->seek(start, wanted)
                         : tree_.seek(start, wanted, meanwhile);
    });
  }
  [[nodiscard]] Page more(std::size_t wanted) {
    return reporting_memory(path_, [&] {
      return merged_ ? merged_->more(wanted) : followed_ ? followed_->more(wanted) : tree_.more(wanted);
    });
  }
  [[nodiscard]] typename Layout::Record whole(const typename Layout::Record& record) { return tree_.whole(record); }
  [[nodiscard]] bool is_current() const {
    return merged_ ? merged_->is_current() : followed_ ? followed_->is_current() : tree_.is_current();
  }

 private:
  const std::filesystem::path& path_;
  TreeScanner<Layout> tree_;
  std::optional<MergedScanner<Layout>> merged_;
  std::optional<FollowedScanner<Layout>> followed_;
};

}  // namespace pmtree::detail
