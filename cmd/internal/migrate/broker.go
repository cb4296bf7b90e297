package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"warren/cmd/internal/amqpclient"
	"warren/cmd/internal/apiclient"
)

// apiPortOffset leads from the usual AMQP ports, 5672 and 5671, to the usual HTTP ones.
const apiPortOffset = 10000

// A broker is one end of a migration.
type broker struct {
	api  *apiclient.Client
	amqp *url.URL // Nil until findAMQP has asked, if only the API's URL was given.

	caFile string
}

// newBroker takes the URL of the HTTP API, an AMQP URL, or one of each.
func newBroker(urls []string, caFile string) (*broker, error) {
	b, options := &broker{caFile: caFile}, apiclient.Options{CAFile: caFile}
	var amqpURL string
	for _, raw := range urls {
		kind := &options.URL
		if strings.HasPrefix(raw, "amqp") {
			kind = &amqpURL
		}
		if *kind != "" {
			return nil, errors.New("give one http(s) URL, one amqp(s) URL, or one of each")
		}
		*kind = raw
	}
	if amqpURL != "" {
		uri, err := amqpclient.ParseURL(amqpURL)
		if err != nil {
			return nil, err
		}
		if b.amqp, err = url.Parse(amqpURL); err != nil {
			return nil, err
		}
		beside := url.URL{
			Scheme: strings.Replace(uri.Scheme, "amqp", "http", 1),
			User:   url.UserPassword(uri.Username, uri.Password),
			Host:   net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port+apiPortOffset)),
		}
		options.URL = cmp.Or(options.URL, beside.String())
	}
	var err error
	b.api, err = apiclient.New(options)
	return b, err
}

// findAMQP asks the API's node for its AMQP port: with TLS if the API has it.
func (b *broker) findAMQP(ctx context.Context) error {
	if b.amqp != nil {
		return nil
	}
	var overview struct {
		Node      string
		Listeners []struct {
			Node, Protocol string
			Port           int
		}
	}
	if err := b.api.Do(ctx, http.MethodGet, apiclient.Path("overview"), nil, &overview); err != nil {
		return fmt.Errorf("%s: %w", b.api.URL(), err)
	}
	api, err := url.Parse(b.api.URL())
	if err != nil {
		return err
	}
	scheme, protocol := "amqp", "amqp"
	if api.Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, l := range overview.Listeners {
		if l.Node == overview.Node && l.Protocol == protocol {
			host := net.JoinHostPort(api.Hostname(), strconv.Itoa(l.Port))
			b.amqp = &url.URL{Scheme: scheme, User: url.UserPassword(b.api.User, b.api.Password), Host: host}
			return nil
		}
	}
	return fmt.Errorf("%s names no %s port; give its AMQP URL too", b.api.URL(), protocol)
}

func (b *broker) amqpURL(vhost string) string {
	u := *b.amqp
	u.Path, u.RawPath = "/"+vhost, "/"+url.PathEscape(vhost)
	if query := u.Query(); b.caFile != "" && !query.Has("cacertfile") {
		query.Set("cacertfile", b.caFile)
		u.RawQuery = query.Encode()
	}
	return u.String()
}

// clusterID returns what tells one cluster from another, however it is addressed.
func (b *broker) clusterID(ctx context.Context) (string, error) {
	var id struct{ Value string }
	err := b.api.Do(ctx, http.MethodGet, apiclient.Path("global-parameters", "internal_cluster_id"), nil, &id)
	if err != nil && !apiclient.HasStatus(err, http.StatusNotFound) {
		return "", fmt.Errorf("%s: %w", b.api.URL(), err)
	}
	return cmp.Or(id.Value, b.api.URL()), nil
}
