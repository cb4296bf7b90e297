// Package deploy runs the commands and variables of the files in deploy/, with no container
// engine: each container or machine is a network namespace on a bridge, found through DNS.
//
// The tests have the build tag deploy, and run through 'make test-deploy'.
package deploy
