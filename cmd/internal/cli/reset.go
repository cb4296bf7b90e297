package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"warren/node/reset"
)

func resetPasswordCommand() *cobra.Command {
	var password newPassword
	var dataDir, node string
	var timeout time.Duration
	cmd := local(spec{
		use: "reset-password NAME", short: "Set a password without logging in, while the cluster runs",
		long: `It takes write access to a running node's data directory or, with --node, the cluster's secret
in WARREN_CLUSTER_SECRET. A user who exists keeps their tags and permissions. Any other name
becomes a new administrator.

` + newPasswordHelp,
		examples: []string{
			"warren users reset-password admin --data-dir /var/lib/warren",
			"WARREN_CLUSTER_SECRET=... warren users reset-password admin --node host1:25672",
		},
	}, func(c console, args []string) error {
		secret := os.Getenv("WARREN_CLUSTER_SECRET")
		if node != "" && secret == "" {
			return errors.New("--node needs the cluster's secret in WARREN_CLUSTER_SECRET")
		}
		text, err := password.read(c, args[0])
		if err != nil {
			return err
		}
		request, err := reset.NewRequest(args[0], text)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(c.cmd.Context(), timeout)
		defer cancel()
		var created bool
		if node != "" {
			created, err = request.SendToNode(ctx, node, secret)
		} else {
			created, err = request.LeaveIn(ctx, dataDir)
		}
		switch {
		case err != nil:
			return err
		case created:
			return c.say("Added %q as a new administrator.", args[0])
		}
		return c.say("Set the password of user %q.", args[0])
	})
	dataDirFlag(cmd, &dataDir)
	cmd.Flags().StringVar(&node, "node", "", "a node's cluster `address`, such as host1:25672")
	cmd.Flags().DurationVar(&timeout, "timeout", 20*time.Second, "how long to wait for the node")
	cmd.MarkFlagsMutuallyExclusive("data-dir", "node")
	password.define(cmd)
	return cmd
}
