# shellcheck shell=bash
# For each host's script, which runs in an empty folder and is given the build's.
set -euo pipefail
readonly build=$1
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; wait 2>/dev/null' EXIT

fail() {
  echo "$*"
  exit 1
}

# await COMMAND...: until it succeeds, for at most a minute.
await() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for: $*"
    sleep 0.2
  done
}

# Prints so many loopback ports that nothing listens on.
free_ports() {
  /usr/bin/python3 -c '
import socket, sys
for server in [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]:
    print(server.getsockname()[1])' "$1"
}

kill_and_wait() {
  kill -KILL "$1"
  wait "$1" 2>/dev/null || true
}

# It also shows that the host did not run on the real LevelDB.
check_store() { "$build/bin/pmtree" check "$1/pmtree"; }
