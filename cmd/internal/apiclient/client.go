// Package apiclient calls the HTTP API of Warren or RabbitMQ.
package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"warren/cmd/internal/display"
)

const maxErrorBytes = 64 << 10

// Options say where the API is and how to log in.
type Options struct {
	// URL is http or https, and may hold a user and password.
	URL string
	// User and Password take the place of those in URL. The default for each is guest.
	User, Password string
	// PEM files: the server's authority, if the system lacks it, and the client's certificate.
	CAFile, CertFile, KeyFile string
	// Timeout bounds the wait for an answer to begin. Zero is no limit.
	Timeout time.Duration
}

// Client is safe for concurrent use once User and Password are settled.
type Client struct {
	User, Password string

	root string // Has no credentials, so errors may show it.
	http *http.Client
}

// Error is an answer whose status is not a success.
type Error struct {
	Status int
	Reason string
}

func (e *Error) Error() string { return display.Safe(e.Reason) }

// HasStatus reports whether err is an answer with that status.
func HasStatus(err error, status int) bool {
	answer, ok := errors.AsType[*Error](err)
	return ok && answer.Status == status
}

// New checks the options, and connects to nothing yet.
func New(o Options) (*Client, error) {
	root, err := url.Parse(o.URL)
	// An unescaped password can end up in any part of a URL, so the error repeats none.
	if err != nil || root.Host == "" || root.Scheme != "http" && root.Scheme != "https" ||
		strings.Contains(root.Path, "@") || strings.ContainsAny(o.URL, "?#") {
		return nil, errors.New("the API's URL must look like http://host:15672 or https://user:password@host:15671, " +
			"with special characters in the password percent-encoded")
	}
	password, _ := root.User.Password()
	c := &Client{User: cmp.Or(o.User, root.User.Username(), "guest"), Password: cmp.Or(o.Password, password)}
	if c.User == "guest" && c.Password == "" {
		c.Password = "guest"
	}
	root.User = nil
	c.root = strings.TrimSuffix(strings.TrimRight(root.String(), "/"), "/api")

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = o.Timeout
	transport.TLSClientConfig, err = o.TLS()
	c.http = &http.Client{
		Transport: transport,
		// Following a redirect would turn a change into a GET that seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, err
}

// TLS loads the PEM files.
func (o Options) TLS() (*tls.Config, error) {
	config := new(tls.Config)
	if o.CAFile != "" {
		authorities, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.CertFile, cmp.Or(o.KeyFile, o.CertFile))
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// URL returns the server's address without credentials.
func (c *Client) URL() string { return c.root }

// Path returns the path below /api with these segments, each escaped.
func Path(segments ...string) string {
	path := "/api"
	for _, segment := range segments {
		path += "/" + Escape(segment)
	}
	return path
}

// Escape makes a name one segment of a path.
func Escape(name string) string {
	if name == "." || name == ".." {
		return strings.ReplaceAll(name, ".", "%2E")
	}
	// Unlike PathEscape, this escapes "+", which the API reads as a space.
	return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// Do sends in, and decodes the answer, if there is one, into out. Either may be nil. A []byte is
// sent as it is, and anything else as JSON. Numbers of no given type become json.Number.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	body, err := c.Open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer body.Close()
	if out == nil {
		_, err := io.Copy(io.Discard, body)
		return err
	}
	decoder := json.NewDecoder(body)
	decoder.UseNumber()
	if err := decoder.Decode(out); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("reading the answer from %s: %w", c.root, err)
	}
	return nil
}

// Open is Do for an answer that the caller reads and closes.
func (c *Client) Open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	body, encoded := in.([]byte)
	if in != nil && !encoded {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.root+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(c.User, c.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusal(response)
	}
	return response.Body, nil
}

func refusal(response *http.Response) *Error {
	var answer struct{ Reason string }
	// A proxy's page has no reason, and then the status is all that there is to say.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&answer)
	return &Error{response.StatusCode, cmp.Or(strings.TrimSpace(answer.Reason), "the server answered "+response.Status)}
}
