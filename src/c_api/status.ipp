// From exceptions to statuses and messages.
#pragma once

#include <cxxabi.h>

#include <array>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>

#include "pmtree.h"
#include "pmtree/error.hpp"

namespace {

using pmtree::Errc;
using pmtree::Error;

// Two statuses have no Errc, and lie between those of the first release and the later ones.
constexpr int kLaterErrcOffset = PMTREE_ERROR_UNEXPECTED - PMTREE_ERROR_CLOSED;

constexpr pmtree_status status_of(Errc code) noexcept {
  return static_cast<pmtree_status>(static_cast<int>(code) + (code > Errc::closed ? kLaterErrcOffset : 0));
}

constexpr Errc errc_of(pmtree_status status) noexcept {
  return static_cast<Errc>(status - (status > PMTREE_ERROR_CLOSED ? kLaterErrcOffset : 0));
}

static_assert(status_of(Errc::not_found) == PMTREE_ERROR_NOT_FOUND && status_of(Errc::closed) == PMTREE_ERROR_CLOSED);
static_assert(status_of(Errc::read_only) == PMTREE_ERROR_READ_ONLY && status_of(Errc::expired) == PMTREE_ERROR_EXPIRED);

// Of fixed size, so that reporting a failure cannot itself fail.
thread_local std::array<char, 2048> last_error{};
thread_local unsigned failures_so_far = 0;

pmtree_status fail(pmtree_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  ++failures_so_far;
  return status;
}

/// Carries a callback's status through the C++ code that called it, which undoes its work on the way.
struct CallbackStopped {
  pmtree_status status;
};

/// Returns the callback's status. A failure keeps the message of the callback's own failed call, if it made one.
template <class Callback, class... Arguments>
pmtree_status call_back(Callback callback, Arguments... arguments) {
  const unsigned failures_before = failures_so_far;
  const pmtree_status status = callback(arguments...);
  if (status == PMTREE_ERROR_ABORTED || (status > PMTREE_OK && failures_so_far == failures_before)) {
    fail(status, std::string("pmtree: the callback returned ") + pmtree_status_name(status));
  }
  return status;
}

/// Runs the body of an entry point, which returns a status or nothing, and turns any exception into a status.
template <class Body>
pmtree_status guarded(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return PMTREE_OK;
    } else {
      return body();
    }
  } catch (const Error& error) {
    return fail(status_of(error.code()), error.what());
  } catch (const CallbackStopped& stopped) {
    return stopped.status;
  } catch (const std::bad_alloc&) {
    return fail(PMTREE_ERROR_NO_MEMORY, "pmtree: out of memory");
  } catch (const std::exception& error) {
    return fail(PMTREE_ERROR_UNEXPECTED, error.what());
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is exiting or cancelled, and glibc aborts if that is stopped.
#endif
  } catch (...) {
    return fail(PMTREE_ERROR_UNEXPECTED, "pmtree: an exception of unknown type");
  }
}

pmtree_status ok_or(pmtree_status otherwise, bool done) { return done ? PMTREE_OK : otherwise; }

}  // namespace

const char* pmtree_status_name(pmtree_status status) {
  switch (status) {
    case PMTREE_VALUE_DIFFERS:
      return "value_differs";
    case PMTREE_KEY_PRESENT:
      return "key_present";
    case PMTREE_KEY_ABSENT:
      return "key_absent";
    case PMTREE_OK:
      return "ok";
    case PMTREE_ERROR_NO_MEMORY:
      return "no_memory";
    case PMTREE_ERROR_UNEXPECTED:
      return "unexpected";
    case PMTREE_ERROR_ABORTED:
      return "aborted";
    default:
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are string literals.
      return to_string(errc_of(status)).data();
  }
}

const char* pmtree_last_error() { return last_error.data(); }

#define PMTREE_SPELL(major, minor, patch) #major "." #minor "." #patch
#define PMTREE_SPELL_EXPANDED(...) PMTREE_SPELL(__VA_ARGS__)

const char* pmtree_version() {
  return PMTREE_SPELL_EXPANDED(PMTREE_VERSION_MAJOR, PMTREE_VERSION_MINOR, PMTREE_VERSION_PATCH);
}
