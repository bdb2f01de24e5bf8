pmtree_add_test(crash_test
  SOURCES index_test.cpp scenarios.cpp subject.cpp transaction_test.cpp trial.cpp
  LIBRARIES pmtree_crash_simulator
  LABELS serial
)
