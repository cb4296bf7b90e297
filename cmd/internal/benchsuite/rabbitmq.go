package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"warren/cmd/internal/amqpclient"
	"warren/test/harness"
)

// managementPortOffset leads from RabbitMQ's usual AMQP port to its management port.
const managementPortOffset = 10000

// rabbitMQ is nodes that are known by their URLs, and perhaps run by a script.
type rabbitMQ struct {
	script     string
	urls, apis []string
}

func rabbitMQBroker(ctx context.Context, scriptOrURLs, apis string) (broker, error) {
	r := &rabbitMQ{apis: strings.FieldsFunc(apis, func(r rune) bool { return r == ',' })}
	b := broker{name: rabbitMQColumn, slowStart: true, start: r.start}
	if strings.Contains(scriptOrURLs, "://") {
		r.urls = strings.Split(scriptOrURLs, ",")
		b.start = func(_ context.Context, nodes int) (*cluster, error) {
			return &cluster{urls: r.urls[:min(nodes, len(r.urls))], leader: r.leader}, nil
		}
		return b, nil
	}
	r.script = scriptOrURLs
	running, err := r.call(ctx, "pids")
	if err == nil && len(running) > 0 {
		err = fmt.Errorf("%s has nodes running, which its verb up would destroy: stop them, or give their URLs", r.script)
	}
	return b, err
}

// call runs a verb of the script, and returns the words that it prints.
func (r *rabbitMQ) call(ctx context.Context, args ...string) ([]string, error) {
	cmd := exec.CommandContext(ctx, r.script, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.script, args[0], err)
	}
	return strings.Fields(string(out)), nil
}

func (r *rabbitMQ) start(ctx context.Context, nodes int) (_ *cluster, err error) {
	fmt.Fprintf(os.Stderr, "Starting RabbitMQ (%d)...\n", nodes)
	// An interrupted start could leave a node that down does not know of yet.
	ctx = context.WithoutCancel(ctx)
	p := &processes{dataDirs: r.dataDirs, kill: r.kill, listenTLS: r.listenTLS}
	p.stop = func() error {
		_, err := r.call(ctx, "down")
		return err
	}
	if r.urls, err = r.call(ctx, "up", strconv.Itoa(nodes)); err == nil {
		p.pids, err = r.pids(ctx)
	}
	if err == nil && (len(r.urls) != nodes || len(p.pids) != nodes) {
		err = fmt.Errorf("%s gave %d URLs and %d process IDs for %d nodes", r.script, len(r.urls), len(p.pids), nodes)
	}
	if err != nil {
		return nil, errors.Join(err, p.stop())
	}
	return &cluster{urls: r.urls, leader: r.leader, processes: p}, nil
}

func (r *rabbitMQ) pids(ctx context.Context) ([]int, error) {
	words, err := r.call(ctx, "pids")
	pids := make([]int, len(words))
	for i, word := range words {
		if pids[i], _ = strconv.Atoi(word); pids[i] <= 0 {
			return nil, fmt.Errorf("%s pids: %q is no process ID", r.script, word)
		}
	}
	return pids, err
}

func (r *rabbitMQ) kill(ctx context.Context, node int) error {
	_, err := r.call(ctx, "kill", strconv.Itoa(node+1))
	return err
}

func (r *rabbitMQ) eval(ctx context.Context, node int, erlang string) (string, error) {
	words, err := r.call(ctx, "ctl", strconv.Itoa(node+1), "eval", erlang)
	return strings.Join(words, " "), err
}

func (r *rabbitMQ) dataDirs(ctx context.Context) ([]string, error) {
	dirs := make([]string, len(r.urls))
	for node := range dirs {
		quoted, err := r.eval(ctx, node, "rabbit:data_dir().")
		if err != nil {
			return nil, err
		}
		dirs[node] = strings.Trim(quoted, `"`)
	}
	return dirs, nil
}

func (r *rabbitMQ) listenTLS(ctx context.Context, node int, certFile, keyFile string) (address string, err error) {
	var s scope
	if err := s.try(func() { address = harness.FreeAddr(&s) }); err != nil {
		return "", err
	}
	host, port, _ := net.SplitHostPort(address)
	_, err = r.eval(ctx, node, fmt.Sprintf(`{ok, _} = application:ensure_all_started(ssl),
		ok = rabbit_networking:start_ssl_listener({%q, %s}, [{certfile, %q}, {keyfile, %q}], 10, 1).`, host, port, certFile, keyFile))
	return address, errors.Join(err, s.close())
}

// leader asks which node holds the queue's leader, and then each node for its name.
func (r *rabbitMQ) leader(ctx context.Context, queue string) (int, error) {
	uri, err := amqpclient.ParseURL(r.urls[0])
	if err != nil {
		return 0, err
	}
	leader, err := r.nodeField(ctx, 0, "/api/queues/"+url.PathEscape(uri.Vhost)+"/"+url.PathEscape(queue))
	if err != nil {
		return 0, err
	}
	for node := range r.urls {
		if name, err := r.nodeField(ctx, node, "/api/overview"); err != nil || name == leader {
			return node, err
		}
	}
	return 0, fmt.Errorf("the queue's leader, %s, is not among the URLs", leader)
}

// nodeField returns the field "node" of an answer of the management API.
func (r *rabbitMQ) nodeField(ctx context.Context, node int, path string) (string, error) {
	uri, err := amqpclient.ParseURL(r.urls[node])
	if err != nil {
		return "", err
	}
	api := "http://" + net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port+managementPortOffset))
	if node < len(r.apis) {
		api = strings.TrimSuffix(r.apis[node], "/")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, api+path+"?disable_stats=true", nil)
	if err != nil {
		return "", err
	}
	request.SetBasicAuth(uri.Username, uri.Password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s", request.URL.Redacted(), response.Status)
	}
	var answer struct{ Node string }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Node, err
}
