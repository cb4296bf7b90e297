// Package harness runs real warren processes for black-box tests.
//
// A test starts a cluster and talks to its nodes as a user would:
//
//	cluster := harness.Start(t, harness.Config{Size: 3})
//	conn, err := amqp.Dial(cluster.Followers()[0].URL())
//	cluster.Leader().Kill()
//
// When the test ends, every process is killed and its data removed. The test fails if a
// node panicked, reported a data race or exited unasked, and a failed test shows the logs.
//
// Go's test cache cannot see that these tests depend on the broker's source, so run them
// with -count=1.
package harness

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because a busy machine must not fail a test, and
// WARREN_TEST_PATIENCE, such as 3m, replaces it on one that is busier still.
var Patience = func() time.Duration {
	patience, err := time.ParseDuration(cmp.Or(os.Getenv("WARREN_TEST_PATIENCE"), "30s"))
	if err != nil {
		panic(fmt.Errorf("WARREN_TEST_PATIENCE: %w", err))
	}
	return patience
}()

const pollInterval = 20 * time.Millisecond

// T is the part of testing.TB that the harness needs. Main provides one outside a test.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Eventually polls check until it returns nil, and fails with its last error if that
// takes longer than Patience.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pollInterval)
	}
}

// Main runs a package's tests between setup and the cleanups that setup registers, then
// exits. It lets tests share a cluster:
//
//	func TestMain(m *testing.M) {
//		harness.Main(m, func(t harness.T) { shared = harness.Start(t, harness.Config{Size: 3}) })
//	}
func Main(m *testing.M, setup func(T)) {
	t := &mainT{}
	setup(t)
	if m.Run() != 0 {
		t.failed.Store(true)
	}
	t.exit()
}

// mainT stands in for a test that lasts as long as the process.
type mainT struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (*mainT) Helper()        {}
func (t *mainT) Failed() bool { return t.failed.Load() }

func (*mainT) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (t *mainT) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf(format, args...)
}

func (t *mainT) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	t.exit()
}

func (t *mainT) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *mainT) exit() {
	t.mu.Lock()
	cleanups := t.cleanups
	t.cleanups = nil
	t.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
	if t.Failed() {
		os.Exit(1)
	}
	os.Exit(0)
}

// TempDir makes a directory that is removed when t ends.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "warren-test-")
	if err != nil {
		t.Fatalf("making a temporary directory: %v", err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("removing a temporary directory: %v", err)
		}
	})
	return dir
}
