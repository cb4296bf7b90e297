// Package ops tests what operators use: the commands, metrics, TLS, logins and repairs.
package ops

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// shared is a lone node for tests that keep to their own virtual hosts and users.
var shared *harness.Node

func TestMain(m *testing.M) {
	harness.Main(m, func(t harness.T) { shared = harness.Start(t, harness.Config{}).Nodes[0] })
}

// shell runs warren's commands with some variables set.
type shell struct {
	t     *testing.T
	env   []string
	stdin string
}

func shellOn(t *testing.T, n *harness.Node) shell {
	return shell{t: t, env: []string{"WARREN_URL=" + n.HTTPURL()}}
}

// ownVHost returns a shell in a new virtual host of the shared node.
func ownVHost(t *testing.T) (sh shell, vhost string) {
	vhost = unique("vhost")
	must(t, expect(shared.Request(http.MethodPut, "/api/vhosts/"+vhost, "{}")))
	return shellOn(t, shared).with("WARREN_VHOST=" + vhost), vhost
}

func unique(prefix string) string { return prefix + "-" + rand.Text()[:8] }

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) as(user, password string) shell {
	return s.with("WARREN_USER="+user, "WARREN_PASSWORD="+password)
}

func (s shell) piping(stdin string) shell {
	s.stdin = stdin
	return s
}

func (s shell) run(args ...string) *harness.Process {
	s.t.Helper()
	return harness.Run(s.t, harness.Command{Args: args, Env: s.env, Stdin: s.stdin})
}

// ok returns the standard output of a command that must succeed.
func (s shell) ok(args ...string) string {
	s.t.Helper()
	p := s.run(args...)
	if p.Wait() != 0 {
		s.t.Fatalf("%s failed: %s", p, p.Output())
	}
	return p.Stdout()
}

// fails returns the standard error of a command that must fail and say want.
func (s shell) fails(want string, args ...string) string {
	s.t.Helper()
	p := s.run(args...)
	if p.Wait() != 1 || !strings.Contains(p.Stderr(), want) {
		s.t.Fatalf("%s exited with %d, want 1 and %q: %s", p, p.Wait(), want, p.Output())
	}
	return p.Stderr()
}

func (s shell) decode(into any, args ...string) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.ok(append(args, "--json")...)), into))
}

// hasRow checks that some line of a table starts with the cells in row.
func hasRow(t *testing.T, table, row string) {
	t.Helper()
	for line := range strings.Lines(table) {
		if strings.HasPrefix(strings.Join(strings.Fields(line), " ")+" ", row+" ") {
			return
		}
	}
	t.Errorf("no row %q in:\n%s", row, table)
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, bad := range unwanted {
		if strings.Contains(text, bad) {
			t.Errorf("found %q in:\n%q", bad, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect turns an answer that is no success into an error.
func expect(status int, reply []byte, err error) error {
	if err == nil && status >= http.StatusMultipleChoices {
		err = fmt.Errorf("%d %s", status, reply)
	}
	return err
}

// fetch gets a URL, which may hold a login.
func fetch(client *http.Client, url string) (status int, reply []byte, err error) {
	response, err := client.Get(url)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// plain keeps no connection, since nodes come and go.
var plain = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

func loginStatus(t *testing.T, n *harness.Node, user, password string) int {
	t.Helper()
	status, _, err := fetch(plain, "http://"+user+":"+password+"@"+n.HTTPAddr+"/api/whoami")
	must(t, err)
	return status
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// channel opens a connection that lasts as long as the test, with a channel in confirm mode.
func channel(t *testing.T, url string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return ch
}

func declare(t *testing.T, ch *amqp.Channel, queue string, arguments amqp.Table) {
	t.Helper()
	_, err := ch.QueueDeclare(queue, true, false, false, false, arguments)
	must(t, err)
}

// send returns once each body is confirmed.
func send(t *testing.T, ch *amqp.Channel, queue string, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
		must(t, err)
		if !confirm.Wait() {
			t.Fatalf("a message to %s was not confirmed", queue)
		}
	}
}

// drain takes all of a queue's messages, and returns their bodies with spaces between.
func drain(t *testing.T, ch *amqp.Channel, queue string) string {
	t.Helper()
	var bodies []string
	for {
		delivery, ok, err := ch.Get(queue, true)
		if must(t, err); !ok {
			return strings.Join(bodies, " ")
		}
		bodies = append(bodies, string(delivery.Body))
	}
}

// rejectHead rejects the first message of a queue, and waits until that has taken effect.
func rejectHead(t *testing.T, ch *amqp.Channel, queue string, requeue bool) {
	t.Helper()
	delivery, _, err := ch.Get(queue, false)
	must(t, err)
	must(t, delivery.Reject(requeue))
	_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(t, err)
}
