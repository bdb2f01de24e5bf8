#pragma once

namespace pmtree::detail {

template <class Signature>
class FunctionRef;

/// A parameter that refers to the caller's lambda, as C++26's `std::function_ref` does. It is for the headers that
/// hosts compile, to which <functional> would add the hash tables.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
  FunctionRef(const F& function) noexcept
      : function_(&function), call_([](const void* erased, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(erased))(static_cast<Arguments&&>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(function_, static_cast<Arguments&&>(arguments)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace pmtree::detail
