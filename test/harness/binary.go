package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// builds maps the name of a variant to the func that builds it once.
var builds sync.Map

// Binary returns the path of warren, built with the race detector if the test has it.
// WARREN_TEST_BINARY replaces that build.
func Binary(t T) string {
	t.Helper()
	if path := os.Getenv("WARREN_TEST_BINARY"); path != "" {
		return path
	}
	return buildOnce(t, []string{"build"}, "-tags=")
}

// LeanBinary is Binary, but never has the race detector, which multiplies a node's memory.
func LeanBinary(t T) string {
	t.Helper()
	if !raceDetectorIsOn() {
		return Binary(t)
	}
	return buildOnce(t, []string{"lean"}, withoutRace)
}

const withoutRace = "-race=false"

// buildOnce returns the path of the variant of warren that a flag to go build makes.
func buildOnce(t T, variant []string, flag string) string {
	t.Helper()
	return buildTreeOnce(t, variant, moduleRoot, flag)
}

// buildTreeOnce is buildOnce for the source in another directory.
func buildTreeOnce(t T, variant []string, tree func() (string, error), flag string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(strings.Join(variant, ","), sync.OnceValues(func() (string, error) {
		source, err := tree()
		if err != nil {
			return "", err
		}
		return build(variant, source, flag)
	}))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("building warren: %v", err)
	}
	return path
}

// build writes to a fixed path under bin/test, where go build finds the binary up to date
// for every test package but the first.
func build(variant []string, source, flag string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	args := []string{"build", "-buildvcs=false", flag}
	if raceDetectorIsOn() && flag != withoutRace {
		// Instrumented, bcrypt takes a second of CPU for each login, and it shares no memory.
		args = append(args, "-race", "-gcflags=golang.org/x/crypto/blowfish=-race=false")
		variant = append(variant, "race")
	}
	dir := filepath.Join(root, "bin", "test", strings.Join(variant, "-"))
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	path := filepath.Join(dir, "warren")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", append(args, "-o", path, "./cmd/warren")...)
	cmd.Dir = source
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
}

func moduleRoot() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

func raceDetectorIsOn() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
