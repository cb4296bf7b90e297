package cli

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"warren/cmd/internal/apiclient"
	"warren/cmd/internal/display"
	"warren/cmd/internal/flagenv"
)

const loginHelp = `The password comes from --password-file, WARREN_PASSWORD, the URL or a prompt.
The flags that say where and how to connect are variables too: --url is WARREN_URL.`

// object is a JSON object.
type object = map[string]any

// remote is one run of a command that calls the API.
type remote struct {
	console
	api *apiclient.Client

	flags        *pflag.FlagSet // Those that are variables too.
	options      apiclient.Options
	passwordFile string
	givenVHost   string
	json         bool
}

// online returns a command that calls the API.
func online(s spec, run func(r *remote, args []string) error) *cobra.Command {
	r := new(remote)
	s.long = strings.TrimSpace(s.long + "\n\n" + loginHelp)
	cmd := local(s, func(_ console, args []string) error {
		if err := r.connect(); err != nil {
			return err
		}
		if err := r.askPassword(); err != nil {
			return err
		}
		return r.advise(run(r, args))
	})
	r.define(cmd, 5*time.Minute)
	r.flags.StringVarP(&r.options.User, "user", "u", "", "the `name` to log in with (default guest)")
	r.flags.StringVar(&r.passwordFile, "password-file", "", "a `file` with the password to log in with")
	if s.vhost {
		r.flags.StringVarP(&r.givenVHost, "vhost", "V", "", "the virtual `host` (default / or, for a listing or definitions, all)")
	}
	cmd.Flags().BoolVar(&r.json, "json", false, "print JSON")
	cmd.Flags().AddFlagSet(r.flags)
	if s.complete != "" {
		cmd.ValidArgsFunction = r.completer(s)
	}
	return cmd
}

// define binds r to its command, and makes the flags that find the API.
func (r *remote) define(cmd *cobra.Command, timeout time.Duration) {
	r.console, r.flags = console{cmd}, pflag.NewFlagSet("", pflag.ContinueOnError)
	r.flags.SortFlags = false
	// The variable may hold a password, so it is not made the default that --help shows.
	r.flags.StringVar(&r.options.URL, "url", "http://localhost:15672", "the `URL` of any node's HTTP API")
	r.flags.StringVar(&r.options.CAFile, "ca-file", "", "PEM `file` with the authority of the server's certificate")
	r.flags.StringVar(&r.options.CertFile, "cert-file", "", "PEM `file` with a client certificate")
	r.flags.StringVar(&r.options.KeyFile, "key-file", "", "PEM `file` with its key")
	r.flags.DurationVar(&r.options.Timeout, "timeout", timeout, "how long to wait for an answer")
}

func (r *remote) connect() (err error) {
	if err := flagenv.Apply(r.flags); err != nil {
		return err
	}
	r.options.Password = os.Getenv("WARREN_PASSWORD")
	if r.passwordFile != "" {
		if r.options.Password, err = r.readPassword(r.passwordFile); err != nil {
			return err
		}
	}
	r.api, err = apiclient.New(r.options)
	return err
}

func (r *remote) askPassword() (err error) {
	if r.api.Password != "" {
		return nil
	}
	if !r.interactive() {
		return fmt.Errorf("no password for user %q: set WARREN_PASSWORD or use --password-file", r.api.User)
	}
	r.api.Password, err = r.promptHidden("Password of " + r.api.User)
	return err
}

// advise adds to an error what to do about it.
func (r *remote) advise(err error) error {
	unreached, _ := errors.AsType[*url.Error](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case distrusted:
		return fmt.Errorf("%s: %w; name the certificate's authority with --ca-file, and use one of its host names",
			r.api.URL(), unreached.Err)
	case unreached != nil && unreached.Op != "Get" && unreached.Timeout() && !isDialing(unreached):
		return fmt.Errorf("no answer from %s within %s; the change may still take effect, and a large one may need a longer --timeout",
			r.api.URL(), r.options.Timeout)
	case unreached != nil && r.cmd.Context().Err() == nil:
		return fmt.Errorf("no answer from %s: %w; check that the node runs, or name another's HTTP port with --url",
			r.api.URL(), unreached.Err)
	case apiclient.HasStatus(err, http.StatusUnauthorized), apiclient.HasStatus(err, http.StatusForbidden):
		return fmt.Errorf("refused as user %q: %w; check --user and the password, and the user's tags and permissions", r.api.User, err)
	case apiclient.HasStatus(err, http.StatusServiceUnavailable) && strings.Contains(err.Error(), "publishing is blocked"):
		return fmt.Errorf("%w; consume or purge messages to make room", err)
	case apiclient.HasStatus(err, http.StatusServiceUnavailable):
		return fmt.Errorf("%w; see 'warren status' for alarms and nodes that are down, or try another node with --url", err)
	}
	return err
}

func isDialing(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// vhost is the virtual host to act in.
func (r *remote) vhost() string { return cmp.Or(r.givenVHost, "/") }

// scoped is the path of something in the given virtual host, or in all of them.
func (r *remote) scoped(resource string) string {
	if r.givenVHost == "" {
		return apiclient.Path(resource)
	}
	return apiclient.Path(resource, r.givenVHost)
}

func (r *remote) do(method, path string, in, out any) error {
	return r.api.Do(r.cmd.Context(), method, path, in, out)
}

// show makes a call, and prints its answer: as it is for --json, and otherwise through describe.
func show[T any](r *remote, method, path string, in any, describe func(T) error) error {
	if r.json {
		var answer json.RawMessage
		if err := r.do(method, path, in, &answer); err != nil {
			return err
		}
		return r.printJSON(answer)
	}
	var answer T
	if err := r.do(method, path, in, &answer); err != nil {
		return err
	}
	return describe(answer)
}

// report says what a change has done. With --json, success is silent.
func (r *remote) report(format string, args ...any) error {
	if r.json {
		return nil
	}
	return r.say(format, args...)
}

// target is a named thing that the API has a path for.
type target struct {
	path        string
	description string // Such as: queue "jobs" in virtual host "/".
	listing     string // The command that lists its kind.
}

func global(kind, resource, name string) target {
	return target{apiclient.Path(resource, name), fmt.Sprintf("%s %q", kind, name), resource}
}

func (r *remote) inVHost(kind, resource, name string) target {
	description := fmt.Sprintf("%s %q in virtual host %q", kind, name, r.vhost())
	return target{apiclient.Path(resource, r.vhost(), name), description, resource}
}

// missing names the target in a 404, which the API does not.
func (t target) missing(err error) error {
	if apiclient.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("no %s; 'warren %s' lists them", t.description, t.listing)
	}
	return err
}

// put creates or replaces a target. The API answers 404 if its virtual host is missing.
func (r *remote) put(verb string, t target, body object) error {
	if err := r.do(http.MethodPut, t.path, body, nil); err != nil {
		return r.missingVHost(err)
	}
	return r.report("%s %s.", verb, t.description)
}

func (r *remote) missingVHost(err error) error {
	return vhost(r.vhost()).missing(err)
}

func (r *remote) delete(t target) error {
	if err := r.do(http.MethodDelete, t.path, nil, nil); err != nil {
		return t.missing(err)
	}
	return r.report("Deleted %s.", t.description)
}

// completer offers the names in a listing. It never prompts, and has no way to report an error.
func (r *remote) completer(s spec) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		r.options.Timeout = 2 * time.Second
		path := apiclient.Path(s.complete)
		if len(args) > 0 || r.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if s.vhost && s.complete != "users" {
			path = apiclient.Path(s.complete, r.vhost())
		}
		var listed []struct{ Name string }
		_ = r.do(http.MethodGet, path+"?columns=name", nil, &listed)
		for _, item := range listed {
			if item.Name != "" && strings.HasPrefix(item.Name, prefix) && display.Safe(item.Name) == item.Name {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
