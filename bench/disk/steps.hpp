#pragma once

// The steps that several phases share.

#include "stopwatch.hpp"
#include "trial.hpp"

namespace disk {

/// One lap for each put.
void put_each(Store& store, Keys keys, const Values& values, Stopwatch& watch);

/// One lap for each batch, of 1,000 records or as many as fit in 4 MiB.
void put_in_batches(Store& store, Keys keys, const Values& values, Order order, Stopwatch& watch);

/// Syncs and closes. Reports `row`, the rate with that included, and `row/worst` and `row/close`.
void finish_writing(const Trial& trial, const std::string& row, Store& store, std::size_t count,
                    const Stopwatch& watch);

/// Gets the key, which must be there with its value.
void expect_get(Store& store, std::string_view key, const Values& values);

/// Reads every byte of the store, which must hold `count` records with these values.
void audit(Store& store, std::size_t count, const Values& values);

}  // namespace disk
