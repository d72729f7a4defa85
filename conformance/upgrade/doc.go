// Package upgrade tests that the current backstop opens everything that earlier
// releases stored.
//
// Each directory under testdata is named after a release, and has one fixture
// for each backend: embedded, jetstream and kafka. A fixture is a tar.gz archive
// of the backend's storage after a clean stop of that release, and of what the
// release's admin API reported. scenario_test.go lists what the storage holds.
//
// To add the fixtures of a release, run its binary with the flag -write:
//
//	BACKSTOP_BINARY=/path/to/backstop go test ./conformance/upgrade -write RELEASE
//
// That also tests the binary against every fixture. Never rewrite a fixture with
// a later binary. Scenarios may be added, and apply to the fixtures that are
// written from then on.
//
// Results do not depend on the date. Short waits have ended before a fixture is
// opened, while long waits, history, retention and de-duplication windows last
// for decades.
package upgrade
