package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"warren/cluster"
	"warren/cmd/internal/apiclient"
	"warren/fsm"
)

func clusterCommand() *cobra.Command {
	status := spec{use: "cluster", short: "Show and repair the cluster's membership", examples: []string{"warren cluster status"}}
	cmd := online(status, showCluster)
	status.use, status.short = "status", "Show the members, their health and how far each lags"
	cmd.AddCommand(online(status, showCluster), removeNodeCommand(), rebuildCommand(), recoverCommand())
	return cmd
}

func removeNodeCommand() *cobra.Command {
	return online(spec{
		use: "remove NODE", short: "Take a node out of the cluster for good", complete: "nodes",
		long:     "If the node is running, it exits. It can come back only with an empty data directory.",
		examples: []string{"warren cluster remove n4"},
	}, func(r *remote, args []string) error {
		node := target{apiclient.Path("cluster", "nodes", args[0]), fmt.Sprintf("node %q", args[0]), "cluster status"}
		if err := r.do(http.MethodDelete, node.path, nil, nil); err != nil {
			return node.missing(err)
		}
		return r.report("Removed %s.", node.description)
	})
}

// repairCommand returns a command that changes a stopped node's data once the user has agreed
// to its long help.
func repairCommand(s spec, repair func(dataDir string) error, next string) *cobra.Command {
	var dataDir string
	var agreed bool
	cmd := local(s, func(c console, _ []string) error {
		if err := c.confirm(agreed, s.long+"\n\nThe data directory is "+dataDir); err != nil {
			return err
		}
		if err := repair(dataDir); err != nil {
			return err
		}
		return c.say("Done. %s", next)
	})
	dataDirFlag(cmd, &dataDir)
	cmd.Flags().BoolVarP(&agreed, "yes", "y", false, "do not ask")
	return cmd
}

func rebuildCommand() *cobra.Command {
	return repairCommand(spec{
		use: "rebuild", short: "Empty a stopped node, so that it copies everything afresh from its peers",
		long: `This deletes all that the node has stored. Nothing is lost if a majority of the cluster is
healthy without it. If the node runs alone, or is the last of its cluster, everything is lost.`,
		examples: []string{"warren cluster rebuild --data-dir /var/lib/warren"},
	}, cluster.Rebuild, "Start the node as before. It serves clients once it has caught up.")
}

func recoverCommand() *cobra.Command {
	return repairCommand(spec{
		use: "recover", short: "Make the stopped survivor of a lost majority a new cluster of one",
		long: `Do this only if a majority of the nodes have lost their data for good. Whatever they had
committed and this node had not yet received is lost:

  - confirmed messages may be missing, and acknowledged ones may be delivered again
  - the latest changes to queues, users, permissions and policies may be undone

If this node was down or cut off before the others were lost, that is all since then. Messages
that were never confirmed may appear. The other nodes can join again only when emptied.`,
		examples: []string{"warren cluster recover --data-dir /var/lib/warren"},
	}, cluster.Recover, "Start this node, and then empty nodes to join it. Run 'warren cluster rebuild' on any other survivor first.")
}

const localBackupWarning = "WARNING: this saves only what the node at %s has. Confirmed messages and recent changes may be missing, " +
	"acknowledged messages may come back, and unconfirmed ones may appear."

func backupCommand() *cobra.Command {
	var fromNode bool
	cmd := online(spec{
		use: "backup FILE", short: "Save a consistent copy of a running cluster, messages included",
		long: `The copy holds all that was confirmed before the command began, which needs a majority.
Without one, --local saves what the node at --url has. The file - is standard output.`,
		examples: []string{"warren backup monday.backup", "warren backup - | zstd > monday.backup.zst", "warren backup --local --url http://node2:15672 rescue.backup"},
	}, func(r *remote, args []string) error {
		if args[0] == standardStream && isTerminal(r.cmd.OutOrStdout()) {
			return errors.New("a backup is not text: name a file, or redirect standard output")
		}
		path := apiclient.Path("backup")
		if fromNode {
			path += "?local=true"
			r.note(localBackupWarning, r.api.URL())
			r.warnOfStanding()
		}
		var size int64
		err := r.writeFile(args[0], func(w io.Writer) error {
			backup, err := r.api.Open(r.cmd.Context(), http.MethodGet, path, nil)
			if err != nil {
				return err
			}
			defer backup.Close()
			if size, err = io.Copy(w, backup); err != nil {
				return fmt.Errorf("the backup broke off: %w", err)
			}
			return nil
		})
		if err != nil || args[0] == standardStream {
			return err
		}
		return r.report("Saved %s to %s.", humanize.IBytes(uint64(size)), args[0])
	})
	cmd.Flags().BoolVar(&fromNode, "local", false, "save what this one node has, even without a majority; it may be out of date")
	return cmd
}

func restoreCommand() *cobra.Command {
	var dataDir string
	cmd := local(spec{
		use: "restore FILE", short: "Found a new cluster from a backup",
		long:     "It fills one empty data directory, on which no node starts unless it succeeds.\nThe file - is standard input.",
		examples: []string{"warren restore monday.backup --data-dir /var/lib/warren", "zstd -dc monday.backup.zst | warren restore -"},
	}, func(c console, args []string) error {
		if err := restore(c, args[0], dataDir); err != nil {
			return fmt.Errorf("cannot restore %s into %s: %w", args[0], dataDir, err)
		}
		return c.say("Restored into %s. Start a node on it, and then empty nodes to join that one.", dataDir)
	})
	dataDirFlag(cmd, &dataDir)
	return cmd
}

func restore(c console, name, dataDir string) error {
	if err := cluster.BeginRestore(dataDir); err != nil {
		return err
	}
	file, err := c.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	backup, err := cluster.CheckBackup(file, fsm.CheckFormat)
	if err != nil {
		return err
	}
	return cluster.Restore(dataDir, backup)
}
