# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Unpacks Debian packages without installing them, and without root. apt keeps
# its state in the current folder, so the system's own sources stay as they are.

private_apt() {
	local program=$1
	shift

	"$program" -o Dir::Etc::SourceList="$PWD/apt/sources.list" \
		-o Dir::Etc::SourceParts=- -o Dir::Cache="$PWD/apt" \
		-o Dir::State::Lists="$PWD/apt/lists" \
		-o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none \
		-o Acquire::Retries=3 "$@"
}

# debian_open COMPONENT [SUITE]: read COMPONENT of SUITE, by default bookworm, from
# the mirrors that apt already uses.
debian_open() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg suite=${2:-bookworm}

	mkdir -p apt/lists/partial
	# shellcheck disable=SC2016 # apt expands these fields.
	apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' \
		'Identifier: Packages' 'Component: main' | sort -u |
		sed -nE "s#^(.*) bookworm(-updates|-security)?\$#deb [arch=amd64 signed-by=$keyring] \1 $suite\2 $1#p" \
			>apt/sources.list
	[[ -s apt/sources.list ]] || die "apt has no Debian 12 (bookworm) source"
	private_apt apt-get -qq update
}

# debian_dependency PACKAGE PATTERN: print what PACKAGE needs that matches.
debian_dependency() {
	private_apt apt-cache depends "$1" | sed -n 's/^ *Depends: //p' |
		grep -E "$2" || die "$1 depends on nothing like $2"
}

# debian_unpack FOLDER PACKAGE...
debian_unpack() {
	local folder=$1 package
	shift

	echo "Downloading $*"
	private_apt apt-get -qq download "$@"
	for package; do
		dpkg-deb -x "$package"_*.deb "$folder"
	done
}

# debian_sources SUITE...: print apt's lines for them, on the mirrors it already uses.
debian_sources() {
	local suite mirrors

	# shellcheck disable=SC2016 # apt expands these fields.
	mirrors=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' \
		'Identifier: Packages' 'Component: main')
	for suite; do
		# Only security updates have an archive of their own.
		awk -v suite="$suite" '$1 == (suite ~ /-security$/ ? "bookworm-security" : "bookworm") {
			print "deb", $2, suite, "main"; found = 1; exit } END { exit !found }' <<<"$mirrors" ||
			die "apt has no Debian 12 (bookworm) source to find $suite by"
	done
}

# debian_bootstrap FOLDER 'SUITE...' OPTION...: mmdebstrap would not read how
# this machine's apt is set up to download, such as its proxy.
debian_bootstrap() {
	local folder=$1 suites

	read -ra suites <<<"$2"
	debian_sources "${suites[@]}" >sources.list
	apt-config dump --no-empty Acquire | grep -E '::(Check-|Proxy)' >acquire.conf || true
	echo "Downloading Debian ${suites[*]}"
	mmdebstrap --quiet --aptopt=acquire.conf "${@:3}" "${suites[0]}" "$folder" sources.list
}
