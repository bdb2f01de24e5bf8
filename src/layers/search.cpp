#include "pmtree/detail/search/art.ipp"
#include "pmtree/detail/search/art_audit.ipp"
#include "pmtree/detail/search/art_bucket.ipp"
#include "pmtree/detail/search/art_checksum.ipp"
#include "pmtree/detail/search/art_editor.ipp"
#include "pmtree/detail/search/art_free.ipp"
#include "pmtree/detail/search/art_image.ipp"
#include "pmtree/detail/search/art_relocation.ipp"

namespace pmtree::detail {

template Ref Art::floor_of_any_shape(std::uint64_t, const ArtNode*, std::uint64_t, Art::Unchecked) const;
template Ref Art::floor_nearby(std::string_view, Ref, Ref, Way, Art::Unchecked) const;
template Ref Art::floor_beside(std::string_view, Ref, Ref, std::size_t, Art::Unchecked) const;
template Ref Art::last_with(Art::Unchecked) const;
template std::size_t Art::following(const Search&, const Search&, std::string_view, std::span<Ref>,
                                    Art::Unchecked) const;
template Ref Art::floor_of_any_shape(std::uint64_t, const ArtNode*, std::uint64_t, Art::Check) const;
template Ref Art::floor_nearby(std::string_view, Ref, Ref, Way, Art::Check) const;
template Ref Art::floor_beside(std::string_view, Ref, Ref, std::size_t, Art::Check) const;
template Ref Art::last_with(Art::Check) const;
template std::size_t Art::following(const Search&, const Search&, std::string_view, std::span<Ref>, Art::Check) const;

}  // namespace pmtree::detail
