#!/bin/sh
# Reports every language toolchain that the tests need and that is missing or too old.
# Usage, from the repository's root: check-toolchains.sh PYTHON
set -u
status=0

# Usage: require_version NAME MINIMUM COMMAND...
require_version() {
	name=$1 minimum=$2
	shift 2
	version=$("$@" 2>/dev/null | grep -Eo '[0-9]+(\.[0-9]+)*' | head -n 1)
	if [ "$(printf '%s\n' "$minimum" "$version" | sort -V | head -n 1)" != "$minimum" ]; then
		echo "The tests need $name $minimum or later, and '$*' reports ${version:-no version}." >&2
		status=1
	fi
}

require_version JDK 25 java --version
require_version Maven 3.10 mvn --batch-mode --version
require_version Node.js 26 node --version
require_version Python "$(cat .python-version)" "$1" --version
exit $status
