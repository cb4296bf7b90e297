package api_test

import (
	"bytes"
	"fmt"
	"mime/multipart"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"warren/test/harness"
)

const topology = `{
	"queues": [{"name":"q","vhost":"$v","durable":true,"auto_delete":false,"arguments":{"x-max-length":5}}],
	"exchanges": [{"name":"x","vhost":"$v","type":"direct","durable":true,"auto_delete":false,"internal":false,"arguments":{}}],
	"bindings": [{"source":"x","vhost":"$v","destination":"q","destination_type":"queue","routing_key":"k","arguments":{}}],
	"policies": [{"vhost":"$v","name":"p","pattern":"q","apply-to":"queues","priority":0,"definition":{"message-ttl":600000}}]
}`

func TestAVHostsDefinitionsImportIntoAnother(t *testing.T) {
	c := start(t)
	c.want("POST definitions", topology, 204, "")
	c.publish("q", "kept")
	c.want("POST definitions", topology, 204, "")
	_, ch := c.dial()
	_, err := ch.QueueDeclare("private", false, false, true, false, nil)
	c.check(err)
	c.check(ch.QueueBind("private", "k", "x", false, nil))
	exported := c.get("definitions/$v", `{"queues":[{"name":"q","vhost":null}],"exchanges":[{"name":"x"}],
		"bindings":[{"destination":"q"}],"policies":[{"name":"p"}],"users":null}`)
	c.get("queues/$v/q", `{"messages":1}`)

	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	c.check(writer.WriteField("file", string(exported.body)))
	c.check(writer.Close())
	c.want("PUT vhosts/$v-copy", "", 201, "")
	defer c.send("DELETE vhosts/$v-copy", "")
	c.with("Content-Type", writer.FormDataContentType()).want("POST definitions/$v-copy", form.String(), 204, "")
	c.want("POST exchanges/$v-copy/x/publish", publishing("k", "m"), 200, `{"routed":true}`)
	c.get("queues/$v-copy/q", `{"policy":"p","arguments":{"x-max-length":5}}`)
}

func TestAnImportIsAllOrNothingAndNamesWhatItRefuses(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	c.declare("taken")
	c.want("PUT vhost-limits/$v/max-queues", `{"value":3}`, 204, "")
	before := c.get("definitions/$v", "").body
	const good = `{"vhosts":[{"name":"$v-new"}],"users":[{"name":"$v-new","tags":[]}],"queues":[{"name":"fine","vhost":"$v"}`
	for reason, rest := range map[string]string{
		"queue 'taken' in vhost '$v': PRECONDITION_FAILED - inequivalent arg 'durable'": `,{"name":"taken","vhost":"$v","durable":false}]}`,
		"queue 'fine' in vhost '$v'":                  `,{"name":"fine","vhost":"$v","auto_delete":true}]}`,
		"queue 'c' in vhost '$v'":                     `,{"name":"b","vhost":"$v"},{"name":"c","vhost":"$v"}]}`,
		"queue 'q' in vhost 'none': no vhost":         `,{"name":"q","vhost":"none"}]}`,
		"invalid arg 'x-expires'":                     `,{"name":"q","vhost":"$v-new","arguments":{"x-expires":-1}}]}`,
		"entry 2 of queues ('q'): 'durable' must be":  `,{"name":"q","vhost":"$v","durable":3}]}`,
		"entry 2 of queues ('q'): 'vhost' is missing": `,{"name":"q"}]}`,
		"exchange 'x' in vhost '$v'":                  `],"exchanges":[{"name":"x","vhost":"$v","type":"odd"}]}`,
		"binding from 'amq.direct' to 'none'":         `],"bindings":[{"vhost":"$v-new","source":"amq.direct","destination":"none","destination_type":"queue"}]}`,
		"policy 'p' in vhost '$v': 'colour'":          `],"policies":[{"vhost":"$v","name":"p","definition":{"colour":1}}]}`,
		"permission of user 'none' in vhost '$v'":     `],"permissions":[{"user":"none","vhost":"$v"}]}`,
		"not JSON: line 2":                            "\n]]",
	} {
		c.want("POST definitions", good+rest, 400, `{"reason":"~`+reason+`"}`)
	}
	c.want("POST definitions", `{"name":"some other file"}`, 400, `{"reason":"~not definitions"}`)
	c.want("GET vhosts/$v-new", "", 404, "")
	c.want("GET users/$v-new", "", 404, "")
	if after := c.get("definitions/$v", "").body; !bytes.Equal(before, after) {
		t.Errorf("refused imports left a trace:\n%s\n%s", before, after)
	}
}

func fixture(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// rabbitmq-4.2.json was exported by RabbitMQ 4.2.5. rabbitmq-3.json is written in the forms of 3.x.
func TestALargeImportIsAllOrNothingToo(t *testing.T) {
	warrenOnly(t)
	c := start(t)
	var queues, bindings strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&queues, `{"name":"q%d"},`, i)
		fmt.Fprintf(&bindings, `{"source":"amq.fanout","destination":"q%d","destination_type":"queue"},`, i)
	}
	endingWith := func(destination string) string {
		return fmt.Sprintf(`{"queues":[%s{"name":"last"}],"bindings":[%s{"source":"amq.fanout","destination":%q,"destination_type":"queue"}]}`,
			&queues, &bindings, destination)
	}
	c.want("POST definitions/$v", endingWith("none"), 400, "")
	c.want("GET queues/$v/q0", "", 404, "")
	if got := c.send("POST definitions/$v", endingWith("last")); got.status >= 300 {
		t.Fatalf("the import gave %d: %s", got.status, got.body)
	}
	c.want("POST exchanges/$v/amq.fanout/publish", publishing("", "m"), 200, `{"routed":true}`)
	for _, queue := range []string{"q0", "q2999", "last"} {
		c.get("queues/$v/"+queue, `{"messages":1}`)
	}
}

func TestExportsOfRabbitMQImport(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	node := harness.Start(t, harness.Config{Args: []string{"--definitions", fixture(t, "rabbitmq-4.2.json")}}).Nodes[0]
	c := guestOf(t, brokerOf(node))
	c.vhost = "shop"
	app := c.as("app", "s3cret-é")
	app.dial()
	app.want("POST exchanges/shop/events/publish",
		`{"routing_key":"order.new","payload":"m","payload_encoding":"string","properties":{"headers":{"kind":"refund"}}}`, 200, "")
	app.want("POST exchanges/shop/events/publish", publishing("other", "m"), 401, "")
	app.get("queues/shop", `[{"name":"orders","type":"quorum","messages":1,"policy":"limits","operator_policy":"cap","delivery_limit":5},
		{"name":"退款","type":"classic","messages":1}]`)
	c.get("vhosts/shop", `{"description":"Bücher & co","tags":["prod"],"default_queue_type":"quorum"}`)
	c.get("users/app", `{"limits":{"max-channels":100}}`)
	c.get("vhost-limits/shop", `[{"value":{"max-queues":50}}]`)
	for _, reported := range []string{"queue 'audit'", "no streams", "x-local-random", "binding from 'events' to queue 'audit'"} {
		if !strings.Contains(node.Output(), reported) {
			t.Errorf("the log does not report %q", reported)
		}
	}

	old, err := os.ReadFile(fixture(t, "rabbitmq-3.json"))
	c.check(err)
	got := c.want("POST definitions", string(old), 200, `{"warnings":["~shovel 'to-backup'","~federation-upstream 'east'",
		"~'federation-upstream-set' of policy 'ha'","~amq.gen-"]}`)
	if bytes.Contains(got.body, []byte("hidden")) {
		t.Errorf("a password is in %s", got.body)
	}
	c.as("wide", "secret").get("cluster-name", `{"name":"rabbit@old"}`)
	c.as("old", "secret").get("queues/legacy", `[{"name":"jobs","effective_policy_definition":{"max-length":7}}]`)
	c.with("Host", "broker.example").want("GET whoami", "", 401, "")

	exported := c.get("definitions", "").body
	otherNode := harness.Start(t, harness.Config{}).Nodes[0]
	other := guestOf(t, brokerOf(otherNode))
	other.want("POST definitions", string(exported), 200, `{"warnings":["~federation"]}`)
	other.get("backup", "") // It takes a snapshot, from which the node then starts.
	otherNode.Restart()
	if again := other.get("definitions", "").body; !bytes.Equal(exported, again) {
		t.Errorf("the copy differs:\n%s\n%s", exported, again)
	}
}

func TestABadDefinitionsFileStopsTheStart(t *testing.T) {
	warrenOnly(t)
	t.Parallel()
	for content, reason := range map[string]string{
		`{"queues":[`: "not JSON",
		`{"queues":[{"name":"q","vhost":"none"}]}`: "queue 'q' in vhost 'none'",
	} {
		path := filepath.Join(t.TempDir(), "definitions.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		p := harness.Run(t, harness.New(t, harness.Config{Args: []string{"--definitions", path}}).Nodes[0].Command())
		if p.Wait() == 0 || !strings.Contains(p.Stderr(), reason) {
			t.Errorf("exit %d, want a failure that names %q:\n%s", p.Wait(), reason, p.Output())
		}
	}
}
