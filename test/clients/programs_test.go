//go:build clients

package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"warren/test/harness"
)

// programPatience bounds a wait on a client. It covers a JVM's start on a busy machine, and
// lets a program's own timeouts, which say more, come first.
var programPatience = 2 * harness.Patience

// A program is a running client.
type program struct {
	*harness.Process
	t    *testing.T
	user string
}

func (b *broker) start(c harness.Command) *program {
	b.t.Helper()
	return b.startAs(b.newUser(), c)
}

func (b *broker) startAs(user string, c harness.Command) *program {
	b.t.Helper()
	c.Env = slices.Concat(b.env(user), c.Env)
	return &program{Process: harness.Spawn(b.t, c), t: b.t, user: user}
}

// run runs a program to its end, which must be a success, and returns its standard output.
func (b *broker) run(c harness.Command) string {
	b.t.Helper()
	return b.start(c).succeed()
}

func (p *program) succeed() string {
	p.t.Helper()
	p.poll("the end", func() bool { return !p.Running() })
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("%s: exit code %d", p, code)
	}
	return p.Stdout()
}

// await waits for a condition, during which the program must keep running.
func (p *program) await(what string, done func() bool) {
	p.t.Helper()
	p.poll(what, func() bool {
		if !p.Running() {
			p.t.Fatalf("%s ended before %s", p, what)
		}
		return done()
	})
}

func (p *program) poll(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(programPatience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s: gave up waiting for %s", p, what)
		}
	}
}

func with(c harness.Command, env ...string) harness.Command {
	c.Env = slices.Concat(c.Env, env)
	return c
}

// inRepository makes a path absolute, since programs run in a temporary directory.
func inRepository(path string) string {
	absolute, err := filepath.Abs(filepath.Join("..", "..", path))
	if err != nil {
		panic(err)
	}
	return absolute
}

func installed(path string) string { return inRepository(".local/clients/" + path) }

// versions returns a list that the Makefile exports, oldest first.
func versions(t *testing.T, variable string) []string {
	t.Helper()
	list := strings.Fields(os.Getenv(variable))
	if len(list) == 0 {
		t.Fatalf("%s is not set: use make test-clients", variable)
	}
	return list
}

func newest(t *testing.T, variable string) string {
	t.Helper()
	list := versions(t, variable)
	return list[len(list)-1]
}

func goProgram(t *testing.T, pkg string) harness.Command {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(pkg))
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "warren/"+pkg).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	return harness.Command{Binary: binary}
}

func python(args ...string) harness.Command {
	return harness.Command{
		Binary: installed("venv/bin/python"),
		Args:   args,
		Env:    []string{"PYTHONUNBUFFERED=1", "PYTHONPATH=" + inRepository("test/clients/python")},
	}
}

// java runs a class with the jars of a library, and with what was compiled against them.
func java(library, version string, args ...string) harness.Command {
	dir := library + "/" + version
	classpath := []string{installed("jars/" + dir + "/*"), installed("classes/" + dir), inRepository("examples/spring/src/main/resources")}
	return harness.Command{
		Binary: "java",
		Args:   slices.Concat([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"}, args),
		Env:    []string{"CLASSPATH=" + strings.Join(classpath, string(filepath.ListSeparator))},
	}
}

func amqpClient(t *testing.T, class string) harness.Command {
	t.Helper()
	return java("amqp-client", newest(t, "AMQP_CLIENT_VERSIONS"), class)
}

func springExample(version, profile string) harness.Command {
	return java("spring-boot", version, "example.Application", fmt.Sprint("--spring.profiles.active=", profile))
}

// eachVersion runs a subtest, with its own broker, for each version in the variable.
func eachVersion(t *testing.T, variable string, test func(t *testing.T, b *broker, version string)) {
	t.Helper()
	group(t)
	for _, version := range versions(t, variable) {
		t.Run(version, func(t *testing.T) { test(t, newBroker(t), version) })
	}
}

// group lets the subtests of t run beside other tests, if each has a cluster to itself.
func group(t *testing.T) {
	if !onRabbitMQ {
		t.Parallel()
	}
}
