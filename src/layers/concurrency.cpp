#include "pmtree/detail/concurrency/background_job.ipp"
#include "pmtree/detail/concurrency/backoff.ipp"
#include "pmtree/detail/concurrency/participants.ipp"
#include "pmtree/detail/concurrency/shared_loop.ipp"
