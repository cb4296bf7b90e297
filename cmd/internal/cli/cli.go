// Package cli holds the admin commands. Most call the HTTP API; those that repair a cluster work
// on a data directory.
package cli

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"warren/cmd/internal/flagenv"
	"warren/node/version"
)

// AddGroup adds commands to root, under a heading of its help.
func AddGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// AddTo adds the admin commands to root.
func AddTo(root *cobra.Command) {
	AddGroup(root, "Inspect and configure", statusCommand(), queuesCommand(), exchangesCommand(), bindingsCommand(),
		connectionsCommand(), usersCommand(), vhostsCommand(), permissionsCommand(), policiesCommand(), definitionsCommand())
	AddGroup(root, "Messages", publishCommand(), getCommand(), peekCommand(), redriveCommand(), purgeCommand())
	AddGroup(root, "Look after a cluster", clusterCommand(), readyCommand(), backupCommand(), restoreCommand())
	root.AddCommand(versionCommand())
	root.Version = version.Version
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
}

// spec describes a command.
type spec struct {
	// use is the name and the arguments, which are checked against it. Optional ones are in brackets.
	use         string
	short, long string
	examples    []string
	// vhost adds --vhost.
	vhost bool
	// complete is the listing whose names complete the first argument, such as "queues".
	complete string
	// blankOK allows empty arguments. Elsewhere one is an unset variable, and would address a whole listing.
	blankOK bool
}

// local returns a command that needs no API.
func local(s spec, run func(c console, args []string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: s.use, Short: s.short, Args: s.checkArgs,
		Long:    strings.TrimSpace(s.short + ".\n\n" + s.long),
		Example: "  " + strings.Join(s.examples, "\n  "),
		RunE:    func(cmd *cobra.Command, args []string) error { return run(console{cmd}, args) },
	}
	if !strings.Contains(s.use, "FILE") {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.Flags().SortFlags = false
	return cmd
}

func (s spec) checkArgs(cmd *cobra.Command, args []string) error {
	names := strings.Fields(s.use)[1:]
	required := len(names) - strings.Count(s.use, "[")
	most := len(names)
	if strings.Contains(s.use, "...") {
		most = len(args)
	}
	var problem string
	switch {
	case len(args) > most && cmd.HasSubCommands():
		problem = fmt.Sprintf("unknown command %q", args[0])
	case len(args) > most:
		problem = "too many arguments" // Not repeated, as one may be a password.
	case len(args) < required:
		problem = "missing " + strings.Join(names[len(args):required], " ")
	case !s.blankOK && slices.Contains(args, ""):
		problem = "an argument is empty"
	default:
		return nil
	}
	return fmt.Errorf("%s; see '%s --help'", problem, cmd.CommandPath())
}

// dataDirFlag adds --data-dir, with the variable and the default that serve has.
func dataDirFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data-dir", cmp.Or(os.Getenv(flagenv.Name("data-dir")), "warren-data"),
		"the node's data `directory` (WARREN_DATA_DIR)")
	_ = cmd.MarkFlagDirname("data-dir") // Fails only for a flag that does not exist.
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := local(spec{use: "version", short: "Print this binary's version", examples: []string{"warren version --json"}},
		func(c console, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if asJSON {
				return c.printJSON(object{"version": version.Version, "go": runtime.Version(), "platform": platform})
			}
			return c.say("warren %s (%s, %s)", version.Version, runtime.Version(), platform)
		})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
