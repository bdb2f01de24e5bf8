#include "status.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "pmtree/error.hpp"

namespace pmtree::ldb {

leveldb::Status status_of(const std::exception& failure) {
  using leveldb::Status;
  const auto* const error = dynamic_cast<const Error*>(&failure);
  switch (error != nullptr ? error->code() : Errc::io) {
    case Errc::not_found:
      return Status::NotFound(failure.what());
    case Errc::corrupt:
      return Status::Corruption(failure.what());
    case Errc::unsupported:
    case Errc::too_large:
      return Status::NotSupported(failure.what());
    case Errc::type_mismatch:
    case Errc::invalid_argument:
      return Status::InvalidArgument(failure.what());
    default:
      return Status::IOError(failure.what());
  }
}

}  // namespace pmtree::ldb

namespace leveldb {
namespace {

// <leveldb/status.h> fixes the state's layout: the message's length, the code's byte, and the message.
constexpr std::size_t kMessageOffset = sizeof(std::uint32_t) + 1;

std::string_view message_in(const char* state) noexcept {
  std::uint32_t length = 0;
  std::memcpy(&length, state, sizeof length);
  return {state + kMessageOffset, length};
}

const char* new_state(char code, std::string_view message) {
  const auto length = static_cast<std::uint32_t>(message.size());
  char* const state = new char[kMessageOffset + length];
  std::memcpy(state, &length, sizeof length);
  state[sizeof length] = code;
  message.copy(state + kMessageOffset, length);
  return state;
}

}  // namespace

Status::Status(Code code, const Slice& msg, const Slice& msg2)
    : state_(new_state(static_cast<char>(code), msg.ToString() + (msg2.empty() ? "" : ": ") + msg2.ToString())) {}

const char* Status::CopyState(const char* s) { return new_state(s[kMessageOffset - 1], message_in(s)); }

std::string Status::ToString() const {
  // Bindings tell the kinds apart by these words.
  constexpr std::array<const char*, 6> kKinds = {
      "OK", "NotFound: ", "Corruption: ", "Not implemented: ", "Invalid argument: ", "IO error: "};
  return std::string(kKinds.at(code())).append(ok() ? std::string_view() : message_in(state_));
}

}  // namespace leveldb
