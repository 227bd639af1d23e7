# Installs what test/services starts. Source it after lib.sh.

# Steps install side by side, so each function takes a lock.
install_kafka() (
	exec 9>"$tools/kafka.lock" && flock 9
	dir=$tools/kafka
	[ -e "$dir/libs/kafka_2.13-4.4.0.jar" ] && return
	command -v mvn >/dev/null || debian maven default-jre-headless
	mkdir -p "$dir"
	cp "$root/test/services/kafka.pom.xml" "$dir/pom.xml"
	rm -rf "$dir/partial" "$dir/libs"
	mvn -q -B -f "$dir/pom.xml" dependency:copy-dependencies -DoutputDirectory="$dir/partial"
	mv "$dir/partial" "$dir/libs"
)

install_hec() {
	flock "$tools/hec.lock" go build -C "$root/test/services/hecreceiver" -o "$tools/hec/hecreceiver" .
}

install_opensearch() {
	conda opensearch opensearch=3.5.0
	mkdir -p "$tools/opensearch/libexec/opensearch/plugins"
}
