package faults_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

var record = flag.String("record", "", "make a new stored data `directory`, for a new format")

// Each part of a stored directory has one of everything: the first is in its snapshot, and the
// second only in its log.
var storedParts = []string{"snapshot", "log"}

func TestStoredDirectoriesOpenWhole(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordDirectory(t, *record)
	}
	dirs, err := filepath.Glob("testdata/format*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found no stored directories: %v", err)
	}
	for _, dir := range dirs {
		cluster := harness.New(t, harness.Config{})
		node := cluster.Nodes[0]
		must(t, os.CopyFS(node.DataDir, os.DirFS(dir)))
		cluster.Start()
		for _, part := range storedParts {
			checkPart(t, node, part)
		}
	}
}

func storedMessage(body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), MessageId: body, ContentType: "text/plain", Headers: amqp.Table{"n": int32(7)}}
}

func storePart(t *testing.T, node *harness.Node, part string) {
	node.Call("PUT", "/api/users/"+part, `{"password": "stored password", "tags": "monitoring"}`)
	node.Call("PUT", "/api/vhosts/"+part, `{}`)
	node.Call("PUT", "/api/permissions/"+part+"/"+part, `{"configure": "^own", "write": "", "read": ""}`)
	node.Call("PUT", "/api/policies/%2F/"+part,
		`{"pattern": "^`+part+`$", "apply-to": "queues", "definition": {"dead-letter-exchange": "", "dead-letter-routing-key": "`+part+`.dead"}}`)
	c := connect(t, node)
	c.Declare(part, amqp.Table{"x-queue-type": "quorum"})
	c.Declare(part+".dead", nil)
	must(t, c.ExchangeDeclare(part, "topic", true, false, false, false, nil))
	must(t, c.QueueBind(part, "orders.*", part, false, nil))
	for _, body := range []string{"acked", "rejected", "unacked", "ready"} {
		c.PublishConfirmed(part, "orders.new", storedMessage(body))
	}
	for _, settle := range []func(amqp.Delivery) error{
		func(d amqp.Delivery) error { return d.Ack(false) },
		func(d amqp.Delivery) error { return d.Reject(false) },
		func(amqp.Delivery) error { return nil },
	} {
		d, _, err := c.Get(part, false)
		must(t, err)
		must(t, settle(d))
	}
	must(t, differs(c.Depth(part), 1))
}

func checkPart(t *testing.T, node *harness.Node, part string) {
	contains(t, node.Call("GET", "/api/users/"+part, ""), "monitoring")
	contains(t, node.Call("GET", "/api/permissions/"+part+"/"+part, ""), "^own")
	conn, err := amqp.Dial("amqp://" + part + ":stored%20password@" + node.AMQPAddr + "/" + part)
	must(t, err)
	must(t, conn.Close())

	c := connect(t, node)
	c.PublishConfirmed(part, "orders.old", storedMessage("new"))
	must(t, differs(c.Depth(part), 3))
	deliveries := c.Subscribe(part)
	must(t, c.Receive(deliveries, "unacked", true).Reject(false))
	d := c.Receive(deliveries, "ready", false)
	must(t, differs(fmt.Sprintln(d.Exchange, d.RoutingKey, d.MessageId, d.ContentType, d.Headers["n"]), part+" orders.new ready text/plain 7\n"))

	dead := c.Subscribe(part + ".dead")
	for _, body := range []string{"rejected", "unacked"} {
		headers := c.Receive(dead, body, false).Headers
		must(t, differs(fmt.Sprint(headers["x-first-death-queue"], " ", headers["x-first-death-reason"]), part+" rejected"))
	}
}

// recordDirectory keeps what a kill leaves. The backup is for the snapshot that it causes.
func recordDirectory(t *testing.T, dir string) {
	node := harness.Start(t, harness.Config{}).Nodes[0]
	storePart(t, node, storedParts[0])
	warren(t, "backup", filepath.Join(t.TempDir(), "backup"), "--url", "http://guest:guest@"+node.HTTPAddr)
	awaitSnapshot(t, node)
	storePart(t, node, storedParts[1])
	node.Kill()
	must(t, os.CopyFS(dir, os.DirFS(node.DataDir)))
	must(t, os.Remove(filepath.Join(dir, "lock")))
	must(t, os.RemoveAll(filepath.Join(dir, "reserve")))
}

func TestAFoundingNameIsRefusedOrSurvivesASnapshot(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("é", 127) + "x"
	for _, bad := range [][2]string{
		{"--default-user", longest + "x"}, {"--default-user", "a\nb"}, {"--default-user", "\xff"},
		{"--default-vhost", longest + "x"}, {"--default-vhost", "a\rb"}, {"--node-name", longest},
	} {
		node := harness.New(t, harness.Config{Args: bad[:], Env: []string{"WARREN_DEFAULT_PASS=secret"}}).Nodes[0]
		node.Start()
		must(t, differs(node.Wait(), 1))
		contains(t, node.Output(), bad[0])
	}

	node := harness.Start(t, harness.Config{
		Binary: rigged(t), Env: []string{"WARREN_DEFAULT_PASS=secret"},
		Args: []string{"--default-user", longest, "--default-vhost", longest, "--node-name", `"<` + longest[:246]},
	}).Nodes[0]
	open := func() *amqp.Channel {
		conn, err := amqp.DialConfig(node.URL(), amqp.Config{
			Vhost: longest, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: longest, Password: "secret"}},
		})
		must(t, err)
		ch, err := conn.Channel()
		must(t, err)
		return ch
	}
	must(t, open().Publish("", "nowhere", false, false, amqp.Publishing{Body: make([]byte, 1<<20)}))
	awaitSnapshot(t, node)
	node.Restart()
	open()
}
