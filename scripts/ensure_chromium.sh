#!/bin/sh
# Makes sure that the browser tests have a Chromium. The argument is the Python that has Playwright.
set -eu

if [ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null; then
  exit 0
elif [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium fonts-dejavu-core >/dev/null
else
  "$1" -m playwright install chromium
fi
