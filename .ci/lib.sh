# Shared by the steps, each of which defines install and check and ends with: step "$@"
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

# Downloads are kept between runs, outside the checkout and where a service's unprivileged user can read them.
export MCPTAP_CI_TOOLS=${MCPTAP_CI_TOOLS:-/var/tmp/mcptap-ci}
export MCPTAP_CI_CORPUS=${MCPTAP_CI_CORPUS:-$root/../shared/corpus}
tools=$MCPTAP_CI_TOOLS
mkdir -p "$tools"

# As released, and so that the steps share one compilation of every library.
export CGO_ENABLED=0

# debian PACKAGE... installs those that are missing. It asks under the lock, since dpkg also lists what another step has half installed.
debian() {
	flock "$tools/apt.lock" sh -c 'dpkg -s "$@" >/dev/null 2>&1 || { apt-get update -qq &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null; }' - "$@"
}

# conda NAME PACKAGE... installs conda-forge packages in $tools/NAME.
conda() {
	local prefix=$tools/$1
	shift
	[ -d "$prefix/conda-meta" ] || flock "$tools/conda.lock" micromamba create -q -y -p "$prefix" -c conda-forge "$@"
}

# isolated COMMAND... runs in a network namespace that has loopback and no way out.
isolated() {
	unshare --net sh -c 'ip link set lo up && exec "$@"' - "$@"
}

# step [install|check] runs one half of a step, or both.
step() {
	case ${1:-both} in
	install) install ;;
	check) check ;;
	*)
		install
		check
		;;
	esac
}
