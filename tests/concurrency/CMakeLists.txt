pmtree_add_test(concurrency_test OPTIMIZED
  SOURCES fair_mutex_test.cpp group_commit_test.cpp growth_test.cpp history.cpp lanes_test.cpp
          linearizability_test.cpp passes_test.cpp promises_test.cpp replay_test.cpp subject.cpp
  LIBRARIES pmtree_crash_simulator
)
