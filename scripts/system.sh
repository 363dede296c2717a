# shellcheck shell=bash
# Installs system packages on Debian, Ubuntu and macOS. The other scripts source this.

tools=${COUNTERSIGN_TEST_TOOLS:-$HOME/.cache/countersign/tools}
export COUNTERSIGN_TEST_TOOLS=$tools

has() { command -v "$1" >/dev/null; }

fail() {
  echo "error: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages "APT PACKAGES" "HOMEBREW FORMULAE"
install_packages() {
  local names
  if has apt-get; then
    read -ra names <<<"$1"
    echo "Installing $1" >&2
    [ -n "${apt_is_updated:-}" ] || as_root apt-get update -q >&2
    apt_is_updated=yes
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qy --no-install-recommends "${names[@]}" >&2
  elif has brew; then
    read -ra names <<<"$2"
    echo "Installing $2" >&2
    brew install "${names[@]}" >&2
  else
    fail "neither apt-get nor Homebrew (https://brew.sh) is here. Install $1, then run this again"
  fi
}

install_curl_and_jq() {
  local program
  for program in curl jq; do has $program || install_packages $program $program; done
}

has_postgres() {
  local program
  for program in /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres \
    {/opt/homebrew,/usr/local}/opt/postgresql*/bin/postgres \
    /Applications/Postgres.app/Contents/Versions/*/bin/postgres; do
    [ ! -x "$program" ] || return 0
  done
  has postgres
}

# What it takes to build Countersign and to run it with its private cluster.
install_essentials() {
  has cargo || fail "cargo is not on the PATH. Install Rust from https://rustup.rs"
  has cc || install_packages build-essential gcc
  has git || install_packages "git ca-certificates" git
  has_postgres || install_packages postgresql postgresql@17
}
