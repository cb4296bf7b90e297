// Package upgrade runs this tree together with a real build of the first release. Its tests have
// the build tag "upgrade", and need the git history: run them with make test-upgrade.
package upgrade
