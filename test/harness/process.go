package harness

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// shownLogBytes caps how much of one process's output a failed test prints.
const shownLogBytes = 16 << 10

// crashReport matches the start of what the Go runtime and net/http print on a bug.
var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|http: panic serving`)

// Command describes one run of warren.
type Command struct {
	Binary string   // Defaults to Binary(t).
	Args   []string // Such as "serve", "--data-dir", dir.
	Env    []string // NAME=value. No other WARREN_* variable is inherited.
	Dir    string   // Defaults to a new temporary directory.
	Stdin  string
}

// Process is a running or finished Command.
type Process struct {
	t              T
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
	exitExpected   atomic.Bool
	frozen         atomic.Bool
}

// Run runs a command to its end.
func Run(t T, c Command) *Process {
	t.Helper()
	p := Spawn(t, c)
	p.Wait()
	return p
}

// Spawn starts a command, which is killed when t ends. It may exit before that only if
// the test calls Wait, Kill or Terminate.
func Spawn(t T, c Command) *Process {
	t.Helper()
	if c.Binary == "" {
		c.Binary = Binary(t)
	}
	if c.Dir == "" {
		c.Dir = TempDir(t)
	}
	p := &Process{t: t, cmd: exec.Command(c.Binary, c.Args...), exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WARREN_") })
	// By default the race detector sleeps for a second at exit.
	p.cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, c.Env)
	p.cmd.Dir = c.Dir
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(c.Stdin), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = dieWithParent()

	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		t.Fatalf("starting %s: %v", c.Binary, err)
	}
	t.Cleanup(p.finish)
	return p
}

func (p *Process) run(started chan<- error) {
	// To Linux the parent is the thread that forked, so it must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // Wait reports the exit code.
	}
}

// PID returns the operating system's ID of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output returns the standard output so far, followed by the standard error.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait waits for the process to exit and returns its exit code, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	p.exitExpected.Store(true)
	select {
	case <-p.exited:
	case <-time.After(Patience):
		// SIGQUIT makes the Go runtime print where every goroutine is stuck.
		_ = p.cmd.Process.Signal(syscall.SIGQUIT)
		select {
		case <-p.exited:
		case <-time.After(time.Second):
		}
		p.t.Fatalf("%s did not exit", p)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.checkAlive()
	_ = p.cmd.Process.Kill() // Fails only if it is gone already.
	p.Wait()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Freeze stops the process without closing its sockets, as a hung machine would.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(freezeSignal)
	p.frozen.Store(true)
}

// Thaw lets a frozen process continue.
func (p *Process) Thaw() {
	p.t.Helper()
	p.Signal(thawSignal)
	p.frozen.Store(false)
}

// Signal sends a signal and does not wait for its effect.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("signalling %s: %v", p, err)
	}
}

func (p *Process) String() string {
	return filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
}

func (p *Process) checkAlive() {
	p.t.Helper()
	if !p.Running() && !p.exitExpected.Load() {
		p.t.Errorf("%s ended unasked: %v", p, p.cmd.ProcessState)
	}
}

func (p *Process) finish() {
	p.Kill()
	log := p.Output()
	if at := crashReport.FindStringIndex(log); at != nil {
		p.t.Errorf("%s crashed or raced:\n%s", p, log[at[0]:min(len(log), at[0]+shownLogBytes)])
	} else if p.t.Failed() {
		p.t.Logf("output of %s:\n%s", p, cmp.Or(log[max(0, len(log)-shownLogBytes):], "(none)"))
	}
}

// output is a buffer that a test may read while a process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
