package api_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"warren/test/harness"
)

// client acts as one user. In its paths, bodies and expectations, $v is its virtual host.
type client struct {
	*testing.T
	broker         *broker
	vhost          string
	user, password string
	header         http.Header
}

func guestOf(t *testing.T, b *broker) *client {
	return &client{T: t, broker: b, vhost: "v" + strings.ToLower(rand.Text()[:8]), user: "guest", password: "guest"}
}

// start returns guest on the shared cluster, with a virtual host of its own.
func start(t *testing.T) *client {
	t.Parallel()
	c := guestOf(t, shared)
	c.want("PUT vhosts/$v", "", 201, "")
	t.Cleanup(func() { c.send("DELETE vhosts/$v", "") })
	return c
}

func (c *client) expand(text string) string { return strings.ReplaceAll(text, "$v", c.vhost) }

func (c *client) as(user, password string) *client {
	other := *c
	other.user, other.password = c.expand(user), password
	return &other
}

func (c *client) with(header, value string) *client {
	other := *c
	other.header = http.Header{header: {value}}
	return &other
}

// rabbitHash is quick to verify, which bcrypt is not under the race detector.
func rabbitHash(password string) string {
	sum := sha256.Sum256([]byte("salt" + password))
	return base64.StdEncoding.EncodeToString(append([]byte("salt"), sum[:]...))
}

// addUser creates the user $v-name, whose password is "secret". With a pattern, that is their
// configure, write and read permission in $v.
func (c *client) addUser(name, tags string, pattern ...string) *client {
	c.Helper()
	user := "$v-" + name
	c.want("PUT users/"+user, fmt.Sprintf(`{"password_hash":%q,"tags":%q}`, rabbitHash("secret"), tags), 201, "")
	c.Cleanup(func() { c.send("DELETE users/"+user, "") })
	for _, p := range pattern {
		c.want("PUT permissions/$v/"+user, fmt.Sprintf(`{"configure":%q,"write":%[1]q,"read":%[1]q}`, p), 201, "")
	}
	return c.as(user, "secret")
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

var web = &http.Client{Timeout: harness.Patience}

// send takes a request such as "GET queues/$v".
func (c *client) send(request, body string) answer {
	c.Helper()
	method, path, _ := strings.Cut(c.expand(request), " ")
	r, err := http.NewRequest(method, c.broker.next(c.broker.http)+"/api/"+path, strings.NewReader(c.expand(body)))
	c.check(err)
	r.URL.User = nil
	if c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	r.Header.Set("Content-Type", "application/json")
	for name, values := range c.header {
		r.Header[name] = values
	}
	r.Host = r.Header.Get("Host")
	response, err := web.Do(r)
	c.check(err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	c.check(err)
	return answer{response.StatusCode, response.Header, read}
}

func (c *client) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *client) mismatch(request string, got answer, status int, shape string) error {
	var have, want any
	if shape != "" {
		c.check(json.Unmarshal([]byte(c.expand(shape)), &want))
	}
	if got.status != status || shape != "" && (json.Unmarshal(got.body, &have) != nil || !fits(have, want)) {
		return fmt.Errorf("%s as %s:\n got %d %.1500s\nwant %d %s", request, c.user, got.status, got.body, status, shape)
	}
	return nil
}

// want checks the status and, unless it is empty, the shape of an answer. Warren must be right at
// once, but RabbitMQ's listings trail by some seconds.
func (c *client) want(request, body string, status int, shape string) answer {
	c.Helper()
	if onRabbitMQ && strings.HasPrefix(request, "GET") && shape != "" {
		return c.await(request, status, shape)
	}
	got := c.send(request, body)
	if err := c.mismatch(request, got, status, shape); err != nil {
		c.Error(err)
	}
	return got
}

func (c *client) get(path, shape string) answer {
	c.Helper()
	return c.want("GET "+path, "", 200, shape)
}

func (c *client) await(request string, status int, shape string) (got answer) {
	c.Helper()
	harness.Eventually(c, request, func() error {
		got = c.send(request, "")
		return c.mismatch(request, got, status, shape)
	})
	return got
}

func (c *client) decode(a answer, into any) {
	c.Helper()
	c.check(json.Unmarshal(a.body, into))
}

// fits lets an object have more fields than its shape. In a shape, null is a field that is absent,
// "*" any value, "+" a number above zero, and "~text" a string that contains the text.
func fits(have, want any) bool {
	switch w := want.(type) {
	case map[string]any:
		h, ok := have.(map[string]any)
		for key := range w {
			ok = ok && fits(h[key], w[key])
		}
		return ok && (len(w) > 0 || len(h) == 0)
	case []any:
		h, ok := have.([]any)
		for i := range w {
			ok = ok && i < len(h) && fits(h[i], w[i])
		}
		return ok && len(h) == len(w)
	case string:
		text, _ := have.(string)
		number, _ := have.(float64)
		part, isPart := strings.CutPrefix(w, "~")
		return have == want || w == "*" && have != nil || w == "+" && number > 0 || isPart && part != "" && strings.Contains(text, part)
	}
	return have == want
}

func (c *client) declare(queues ...string) {
	c.Helper()
	for _, q := range queues {
		c.want("PUT queues/$v/"+url.PathEscape(q), `{"durable":true}`, 201, "")
	}
}

func (c *client) publish(queue string, bodies ...string) {
	c.Helper()
	for _, body := range bodies {
		c.want("POST exchanges/$v/amq.default/publish", publishing(queue, body), 200, `{"routed":true}`)
	}
}

func publishing(key, body string) string {
	return fmt.Sprintf(`{"routing_key":%q,"payload":%q,"payload_encoding":"string","properties":{}}`, key, body)
}

func getting(count int, mode string) string {
	return fmt.Sprintf(`{"count":%d,"ackmode":%q,"encoding":"auto"}`, count, mode)
}

func (c *client) tryDial() (*amqp.Connection, error) {
	uri, err := amqp.ParseURI(c.broker.next(c.broker.amqp))
	c.check(err)
	uri.Username, uri.Password, uri.Vhost = c.user, c.password, c.vhost
	conn, err := amqp.DialConfig(uri.String(), amqp.Config{Properties: amqp.Table{"connection_name": "tester"}})
	if err == nil {
		c.Cleanup(func() { conn.Close() })
	}
	return conn, err
}

func (c *client) dial() (*amqp.Connection, *amqp.Channel) {
	c.Helper()
	conn, err := c.tryDial()
	c.check(err)
	ch, err := conn.Channel()
	c.check(err)
	return conn, ch
}

func connectionPath(conn *amqp.Connection) string {
	return url.PathEscape(fmt.Sprintf("%s -> %s", conn.LocalAddr(), conn.RemoteAddr()))
}

func closing(of interface {
	NotifyClose(chan *amqp.Error) chan *amqp.Error
},
) <-chan *amqp.Error {
	return of.NotifyClose(make(chan *amqp.Error, 1))
}

func receive[V any](c *client, from <-chan V) (v V) {
	c.Helper()
	select {
	case v = <-from:
	case <-time.After(harness.Patience):
		c.Fatalf("gave up waiting for a %T", v)
	}
	return v
}

func (c *client) wantClosed(closed <-chan *amqp.Error, code int, text string) {
	c.Helper()
	if err := receive(c, closed); err == nil || err.Code != code || !strings.Contains(err.Reason, c.expand(text)) {
		c.Errorf("closed with %v, want %d and %q", err, code, text)
	}
}
