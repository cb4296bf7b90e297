package ops

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

func TestTopologyCommands(t *testing.T) {
	t.Parallel()
	sh, vhost := ownVHost(t)
	sh.ok("queues", "declare", "jobs", "--type", "quorum", "--arg", "x-max-length=5")
	sh.ok("exchanges", "declare", "events", "--type", "headers")
	sh.ok("bindings", "add", "events", "jobs", "--arg", "size=1")
	sh.ok("bindings", "add", "events", "jobs", "--arg", "size=big", "--key", "a b+c/%~")
	sh.ok("policies", "set", "short", "^jobs$", "message-ttl=600000")
	sh.ok("publish", "", "hello", "--exchange", "events", "--header", "size=1")

	hasRow(t, sh.ok("queues"), vhost+" jobs quorum 1 0 0")
	hasRow(t, sh.ok("queues", "list", "--columns", "policy,arguments.x-max-length"), "short 5")
	hasRow(t, sh.ok("queues", "show", "jobs"), "effective_policy_definition.message-ttl 600000")
	hasRow(t, sh.ok("policies"), vhost+" short ^jobs$ all 0 message-ttl=600000")
	equal(t, "the exchanges that match", sh.ok("exchanges", "--match", "^ev", "--columns", "type"), "TYPE\nheaders\n")
	contains(t, sh.ok("__complete", "peek", "jo"), "jobs\n")

	sh.fails("no binding", "bindings", "delete", "events", "jobs", "--arg", "size=2")
	sh.ok("bindings", "delete", "events", "jobs", "--arg", "size=big", "--key", "a b+c/%~")
	var bindings []struct{ Arguments struct{ Size int } }
	if sh.decode(&bindings, "bindings", "--match", "events"); len(bindings) != 1 || bindings[0].Arguments.Size != 1 {
		t.Errorf("the bindings that are left: %v", bindings)
	}

	sh.fails("not empty", "queues", "delete", "jobs", "--if-empty")
	sh.ok("purge", "jobs")
	sh.ok("queues", "delete", "jobs", "--if-empty")
	sh.ok("exchanges", "delete", "events")
	sh.ok("policies", "delete", "short")
	equal(t, "the queues", sh.ok("queues", "--json"), "[]\n")
}

func TestAwkwardNamesAddressTheirOwnQueue(t *testing.T) {
	t.Parallel()
	sh, vhost := ownVHost(t)
	ch := channel(t, shared.URL()+vhost)
	for _, name := range []string{"a+b", "a b", "..", "/", "50%?#"} {
		declare(t, ch, name, nil)
		send(t, ch, name, name)
		equal(t, "the body", sh.ok("get", name, "--raw"), name)
	}
}

func TestMessageCommands(t *testing.T) {
	t.Parallel()
	sh, vhost := ownVHost(t)
	ch := channel(t, shared.URL()+vhost)
	declare(t, ch, "jobs", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0})

	binary := "\x00\xff\r\n" + strings.Repeat("large", 30_000)
	sh.piping(binary).ok("publish", "jobs")
	sh.ok("publish", "jobs", "second", "--content-type", "text/plain", "--header", "attempt=2", "--message-id", "7")
	sh.fails("routes key \"job\" to no queue", "publish", "job", "lost")

	peeked := sh.ok("peek", "jobs", "--offset", "1")
	for _, row := range []string{"redelivered false", "content_type text/plain", "delivery_mode 2", "headers.attempt 2", "message_id 7", "second"} {
		hasRow(t, peeked, row)
	}
	if sh.ok("get", "jobs", "--raw") != binary {
		t.Error("a binary body did not come back as it was published")
	}

	rejectHead(t, ch, "jobs", true)
	equal(t, "a parked body", sh.ok("peek", "amq.parked.jobs", "--raw"), "second")
	sh.fails("at least 1", "redrive", "amq.parked.jobs", "--count", "0")
	equal(t, "redrive", sh.ok("redrive", "amq.parked.jobs"), "Moved 1 message.\n")
	equal(t, "the queue", drain(t, ch, "jobs"), "second")
	equal(t, "an empty queue", sh.ok("get", "jobs", "--json"), "[]\n")
	send(t, ch, "jobs", "never died")
	contains(t, sh.run("redrive", "jobs").Stderr(), "Left 1 that have no queue to go back to")
}

func TestNamesAndBodiesCannotActOnATerminal(t *testing.T) {
	t.Parallel()
	const hostile = "x\x1b[2J\u009b31m\a\u202e\ty"
	sh, vhost := ownVHost(t)
	conn, err := amqp.DialConfig(shared.URL()+vhost, amqp.Config{Properties: amqp.Table{"connection_name": hostile}})
	must(t, err)
	defer conn.Close()
	sh.ok("queues", "declare", hostile, "--arg", hostile+"="+hostile)
	sh.ok("publish", hostile, hostile+"\r", "--header", hostile+"="+hostile, "--type", hostile)

	for _, args := range [][]string{
		{"queues"}, {"queues", "--json"}, {"queues", "show", hostile}, {"bindings"}, {"connections"},
		{"peek", hostile}, {"peek", hostile, "--json"}, {"definitions", "export"},
		{"queues", "declare", hostile, "--auto-delete"}, {"purge", hostile},
	} {
		output := sh.run(args...).Output()
		contains(t, output, "[2J")
		if strings.ContainsFunc(output, func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q printed %q", args, output)
		}
	}
	lacks(t, sh.ok("__complete", "peek", ""), "\x1b")
	var queues []struct{ Name string }
	sh.decode(&queues, "queues")
	equal(t, "the name in JSON", queues[0].Name, hostile)
}

func TestUserCommands(t *testing.T) {
	t.Parallel()
	sh, vhost := ownVHost(t)
	name := unique("user")
	sh.piping("first\n").fails("no virtual host", "users", "add", name, "--grant", "missing")
	sh.piping("first\n").ok("users", "add", name, "--grant", vhost)
	sh.piping("other\n").fails("exists already", "users", "add", name)
	hasRow(t, sh.ok("permissions"), vhost+" "+name+" .* .* .*")

	sh.ok("users", "set-tags", name, "management")
	equal(t, "a login after set-tags", loginStatus(t, shared, name, "first"), http.StatusOK)
	sh.with("WARREN_NEW_PASSWORD=second").ok("users", "set-password", name)
	hasRow(t, sh.ok("users"), name+" management")

	sh.fails("set WARREN_PASSWORD", "queues", "--user", name)
	sh.as(name, "first").fails("wrong user name or password", "queues")
	for _, saved := range []string{"\xef\xbb\xbfsecond\r\n", "\xff\xfes\x00e\x00c\x00o\x00n\x00d\x00\r\x00\n\x00"} {
		hasRow(t, sh.ok("status", "--user", name, "--password-file", tempFile(t, saved)), "Queues 0")
	}

	sh.ok("permissions", "set", name, "^mine$", "", "")
	asUser := sh.with("WARREN_URL=http://" + name + ":second@" + shared.HTTPAddr)
	asUser.ok("queues", "declare", "mine")
	asUser.fails("permissions", "queues", "declare", "yours")

	closed := channel(t, "amqp://"+name+":second@"+shared.AMQPAddr+"/"+vhost).NotifyClose(make(chan *amqp.Error, 1))
	var connections []struct{ Name string }
	sh.decode(&connections, "connections", "--match", name)
	sh.ok("connections", "close", connections[0].Name)
	equal(t, "the close code", (<-closed).Code, amqp.ConnectionForced)

	sh.ok("permissions", "delete", name)
	sh.ok("users", "delete", name)
	sh.fails("no user", "users", "set-tags", name, "administrator")
}

func TestDefinitionsCommands(t *testing.T) {
	t.Parallel()
	sh, _ := ownVHost(t)
	sh.ok("queues", "declare", "jobs", "--arg", "x-max-length=9007199254740993")
	file, copied := filepath.Join(t.TempDir(), "definitions.json"), unique("copy")
	sh.ok("definitions", "export", file)
	sh.ok("vhosts", "add", copied, "--description", "twin")
	sh.ok("definitions", "import", file, "--vhost", copied)
	hasRow(t, sh.ok("queues", "--vhost", copied, "--columns", "name,arguments.x-max-length"), "jobs 9007199254740993")

	before, err := os.ReadFile(file)
	must(t, err)
	sh.ok("vhosts", "delete", copied)
	sh.fails("no virtual host", "definitions", "export", file, "--vhost", copied)
	after, err := os.ReadFile(file)
	must(t, err)
	equal(t, "the file after a failed export", string(after), string(before))

	shovel := `{"parameters": [{"component": "shovel", "name": "mover", "value": {}}]}`
	contains(t, sh.piping(shovel).run("definitions", "import", "-").Stderr(), "Warning", "mover")
	sh.piping(`{"exchanges": [{"name": "odd", "type": "nonesuch"}]}`).fails("odd", "definitions", "import", "-")
}

func TestErrorsSayWhatToDoNext(t *testing.T) {
	t.Parallel()
	sh, _ := ownVHost(t)
	sh.fails("'warren queues' lists them", "peek", "nothing")
	sh.fails("missing QUEUE; see 'warren purge --help'", "purge")
	sh.fails("an argument is empty", "queues", "delete", "")
	sh.fails(`unknown command "remove"`, "queues", "remove", "jobs")
	sh.fails("neither a JSON object nor KEY=VALUE", "policies", "set", "p", ".", `{"max-length": 1`)
	sh.fails("no answer from", "ready", "--url", "http://"+harness.FreeAddr(t))

	down := sh.with("WARREN_URL=http://ann:hunter2@" + harness.FreeAddr(t))
	lacks(t, down.fails("--url", "status"), "hunter2")
	lacks(t, down.ok("status", "--help"), "hunter2")
	lacks(t, sh.fails("too many arguments", "users", "add", "ann", "hunter2"), "hunter2")
}
