package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"warren/cmd/internal/apiclient"
)

const newPasswordHelp = "The new password comes from --new-password-file, WARREN_NEW_PASSWORD, a prompt, or standard input."

func user(name string) target { return global("user", "users", name) }

func usersCommand() *cobra.Command {
	remove := online(spec{
		use: "delete NAME", short: "Delete a user and close their connections", complete: "users",
		examples: []string{"warren users delete guest --user admin"},
	}, func(r *remote, args []string) error { return r.delete(user(args[0])) })
	setTags := online(spec{
		use: "set-tags NAME [TAG...]", short: "Replace a user's tags", complete: "users",
		long:     "The tags are administrator, monitoring, policymaker, management and impersonator.",
		examples: []string{"warren users set-tags prometheus monitoring"},
	}, func(r *remote, args []string) error {
		stored, err := r.storedUser(args[0])
		if err != nil {
			return user(args[0]).missing(err)
		}
		// The API clears a password that is left out.
		return r.put("Set the tags of", user(args[0]), object{
			"tags": strings.Join(args[1:], ","), "password_hash": stored.Hash, "hashing_algorithm": stored.Algorithm,
		})
	})
	return listing{
		spec:    spec{use: "users", short: "List users", examples: []string{"warren users"}},
		columns: "name tags limits",
		matched: "name",
		path:    func(*remote) string { return apiclient.Path("users") },
	}.command(addUserCommand(), remove, setTags, setPasswordCommand(), resetPasswordCommand())
}

type storedUser struct {
	Tags      []string `json:"tags"`
	Hash      string   `json:"password_hash"`
	Algorithm string   `json:"hashing_algorithm"`
}

func (r *remote) storedUser(name string) (stored storedUser, err error) {
	err = r.do(http.MethodGet, user(name).path, nil, &stored)
	return stored, err
}

// newPassword is where a command finds a password to set.
type newPassword struct{ file string }

func (p *newPassword) define(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.file, "new-password-file", "", "a `file` with the new password")
}

func (p *newPassword) read(c console, name string) (string, error) {
	switch variable := os.Getenv("WARREN_NEW_PASSWORD"); {
	case p.file != "":
		return c.readPassword(p.file)
	case variable != "":
		return variable, nil
	case !c.interactive():
		return c.readPassword(standardStream)
	}
	password, err := c.promptHidden("New password of " + name)
	if err != nil {
		return "", err
	}
	again, err := c.promptHidden("The same again")
	if err == nil && (again != password || password == "") {
		err = errors.New("the passwords differ or are empty; nothing was changed")
	}
	return password, err
}

func addUserCommand() *cobra.Command {
	var password newPassword
	var tags, grants []string
	var certificateOnly bool
	cmd := online(spec{use: "add NAME", short: "Add a user", long: newPasswordHelp, examples: []string{
		"warren users add admin --tags administrator --grant /",
		"warren users add billing --grant shop --new-password-file billing.txt",
	}}, func(r *remote, args []string) (err error) {
		name := args[0]
		if err := r.checkNewUser(name, grants); err != nil {
			return err
		}
		body := object{"tags": strings.Join(tags, ",")}
		if certificateOnly {
			body["password_hash"] = ""
		} else if body["password"], err = password.read(r.console, name); err != nil {
			return err
		}
		if err := r.put("Added", user(name), body); err != nil {
			return err
		}
		if len(grants) == 0 && !r.json {
			r.note("The user has no permissions yet: see 'warren permissions set --help'.")
		}
		for _, vhost := range grants {
			if err := r.put("Granted all", permissions(vhost, name), object{"configure": ".*", "write": ".*", "read": ".*"}); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().StringSliceVar(&tags, "tags", nil, "`tags` such as administrator, monitoring or management")
	cmd.Flags().StringArrayVar(&grants, "grant", nil, "give all permissions in this virtual `host`; may be repeated")
	cmd.Flags().BoolVar(&certificateOnly, "no-password", false, "allow logins by client certificate only")
	password.define(cmd)
	return cmd
}

// checkNewUser is needed because the API would replace a user who exists.
func (r *remote) checkNewUser(name string, vhosts []string) error {
	if _, err := r.storedUser(name); err == nil {
		return fmt.Errorf("user %q exists already; see 'warren users set-password' and 'warren users set-tags'", name)
	} else if !apiclient.HasStatus(err, http.StatusNotFound) {
		return err
	}
	for _, name := range vhosts {
		if err := r.do(http.MethodGet, vhost(name).path, nil, nil); err != nil {
			return vhost(name).missing(err)
		}
	}
	return nil
}

func setPasswordCommand() *cobra.Command {
	var password newPassword
	cmd := online(spec{
		use: "set-password NAME", short: "Change a user's password", long: newPasswordHelp, complete: "users",
		examples: []string{"warren users set-password billing"},
	}, func(r *remote, args []string) error {
		stored, err := r.storedUser(args[0])
		if err != nil {
			return user(args[0]).missing(err)
		}
		text, err := password.read(r.console, args[0])
		if err != nil {
			return err
		}
		return r.put("Set the password of", user(args[0]), object{"password": text, "tags": strings.Join(stored.Tags, ",")})
	})
	password.define(cmd)
	return cmd
}
